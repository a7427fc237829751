/*-------------------------------------------------------------------------
 *
 * ringfile.h
 *	  Find, open, rename and remove ring files.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RINGFILE_H
#define NVWAL_RINGFILE_H

#include "ring/header.h"
#include "ring/place.h"

#define RING_SUFFIX ".ring"
#define ORPHAN_SUFFIX ".orphan"

/* Whether a ring file can be used, and if not, why. */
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

/* A range of WAL that is stored contiguously in a ring file, at "offset". */
typedef struct RingPiece
{
	XLogRecPtr from;
	XLogRecPtr to;
	off_t offset;
} RingPiece;

/* A ring file, and what has been read from it. */
typedef struct RingFile
{
	char path[MAXPGPATH];
	int fd; /* -1 if the file is not open; any flock is held through this */
	RingCondition condition;
	char problem[256]; /* a sentence, unless RING_OK */
	bool has_header;   /* "header" passed its checks */
	RingHeader header;
	bool is_unpatched; /* it was made by a server without the core hook */

	/* Known only to its creator */
	RingPlace place;

	/* Set by contents_lock_and_read() */
	XLogRecPtr start;  /* pg_wal was synced up to here */
	XLogRecPtr end;	   /* end of the ring's WAL; a block ring can have gaps before it */
	RingPiece *pieces; /* between start and end, in order, and without overlap */
	int piece_count;
} RingFile;

/* The position up to which the ring and pg_wal have the WAL.  A drain can move start past end. */
static inline XLogRecPtr
ringfile_wal_end(const RingFile *file)
{
	return Max(file->start, file->end);
}

/* A directory entry that is named like a ring. */
typedef struct RingEntry
{
	char path[MAXPGPATH];
	uint64 nonce;
	bool orphan;
} RingEntry;

extern bool ringfile_shares_filesystem(const RingFile *file, const char *directory);
extern bool ringfile_is_owned_by(const RingFile *file, const char *data_directory);
extern RingEntry *ringfile_list(const char *directory, int *count);
extern void ringfile_open(RingFile *file, const char *path);
extern void ringfile_reject(RingFile *file, RingCondition condition, const char *format, ...)
	pg_attribute_printf(3, 4);
extern bool ringfile_read_bytes(RingFile *file, void *buf, size_t count, off_t offset);
extern bool ringfile_has_length(RingFile *file, off_t length);
extern bool ringfile_write_durably(const RingFile *file, const void *buf, size_t count,
								   off_t offset);
extern bool ringfile_sync_name(const RingFile *file);
extern bool ringfile_orphan(RingFile *file);
extern bool ringfile_is_orphan(const RingFile *file);
extern void ringfile_keep_for_restore(const RingFile *file);
extern bool ringfile_stamp_unpatched(const RingFile *file);
extern bool ringfile_is_kept_for_restore(const RingFile *file);
extern bool ringfile_remove(const RingFile *file);
extern void ringfile_close(RingFile *file);

#endif
