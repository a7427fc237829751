/*-------------------------------------------------------------------------
 *
 * ringfile.h
 *	  Ring files: creating, finding, inspecting and retiring them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RINGFILE_H
#define NVWAL_RINGFILE_H

#include "ring/header.h"

#define RING_SUFFIX ".ring"
#define ORPHAN_SUFFIX ".orphan"

typedef enum RingCondition
{
	RING_OK,
	RING_MISSING,
	RING_DENIED, /* permission denied: it may well be there */
	RING_UNREADABLE,
	RING_DAMAGED,
	RING_NEWER,	  /* of a later format */
	RING_FOREIGN, /* not the ring that was asked for */
	RING_LOCKED,  /* in use */
} RingCondition;

typedef struct RingFile
{
	char path[MAXPGPATH];
	int fd; /* holds the lock; -1 if there is none */
	RingCondition condition;
	char problem[256]; /* a sentence, unless RING_OK */
	bool has_header;   /* "header" passed its checks */
	RingHeader header;
	XLogRecPtr start;
	XLogRecPtr end;
} RingFile;

/* A directory entry that is named like a ring. */
typedef struct RingEntry
{
	char path[MAXPGPATH];
	uint64 nonce;
	bool orphan;
} RingEntry;

extern bool ringfile_is_owned_by(const RingFile *file, const char *data_directory);
extern RingEntry *ringfile_list(const char *directory, int *count);
extern void ringfile_open(RingFile *file, const char *path);
extern void ringfile_lock(RingFile *file, bool patient);
extern void ringfile_reject(RingFile *file, RingCondition condition, const char *format, ...)
	pg_attribute_printf(3, 4);
extern bool ringfile_is_empty(const RingFile *file);
extern bool ringfile_read(RingFile *file, XLogRecPtr lsn, char *buf, size_t count);
extern bool ringfile_empty(const RingFile *file);
extern bool ringfile_orphan(RingFile *file);
extern bool ringfile_has_range(RingFile *file);
extern void ringfile_remove(const RingFile *file);
extern void ringfile_close(RingFile *file);

#endif
