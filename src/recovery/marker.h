/*-------------------------------------------------------------------------
 *
 * marker.h
 *	  The marker, which tells a data directory that it depends on a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MARKER_H
#define NVWAL_MARKER_H

#include "port/pg_crc32c.h"
#include "recovery/names.h"
#include "ring/medium.h"
#include "ring/ringfile.h"

#define MARKER_MAGIC 0x4B4D564E /* "NVMK" */
#define MARKER_VERSION 1

/* What MARKER_FILE begins with, in the machine's byte order. */
typedef struct Marker
{
	uint32 magic;
	uint32 version;
	uint64 nonce;
	uint64 filesystem_id; /* of the ring's directory */
	uint32 medium;		  /* its place in the table of media */
	TimeLineID timeline;
	char boot_id[36];
	char ring_path[1024];
	pg_crc32c crc; /* of all that precedes it */
} Marker;

typedef enum MarkerCondition
{
	MARKER_ABSENT,
	MARKER_OK,
	MARKER_DAMAGED,
	MARKER_NEWER, /* of a later format */
} MarkerCondition;

typedef enum MarkerFact
{
	MARKER_CASCADED,		/* a standby fed the ring */
	MARKER_WAITED,			/* synchronous standbys may have WAL that is only in the ring */
	MARKER_DECODES_DRAINED, /* logical replication saw only drained WAL */
	MARKER_UNPATCHED,		/* the server had no core hook, so everyone saw only drained WAL */
} MarkerFact;

/* The two files that say how far the ring has been written; -1 if one could not be opened. */
typedef struct WrittenFiles
{
	int in_marker;
	int in_copy;
} WrittenFiles;

extern bool marker_create(const RingFile *ring, const Medium *medium, TimeLineID timeline,
						  bool cascaded, XLogRecPtr reached);
extern XLogRecPtr marker_ring_start(void);
extern void marker_advance(XLogRecPtr reached);
extern WrittenFiles marker_open_written(void);
extern void marker_record_written(WrittenFiles files, uint64 nonce, XLogRecPtr upto);
extern XLogRecPtr marker_ring_end(uint64 nonce);
extern MarkerCondition marker_read(Marker *marker);
extern bool marker_names(const char *data_directory, uint64 nonce);
extern bool marker_from_this_boot(const Marker *marker);
extern bool marker_is_original(void);
extern bool marker_exists(void);
extern bool marker_dir_is_missing(void);
extern bool marker_says(MarkerFact fact);
extern bool marker_add(MarkerFact fact);
extern bool marker_ring_is_gone(bool changed_by_us, const char **finding);
extern const char *marker_find_unsafe_shutdown(uint64 nonce);
extern void marker_remove(void);

#endif
