/*-------------------------------------------------------------------------
 *
 * header.h
 *	  A ring's header: which cluster, run and data directory it belongs to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HEADER_H
#define NVWAL_HEADER_H

#include "access/xlogdefs.h"
#include "port/pg_crc32c.h"

#define RING_MAGIC 0x4C41574E /* "NWAL" */

/* The formats.  A medium's writer chooses, and every later release reads both. */
#define RING_FORMAT_FLAT 1
#define RING_FORMAT_FRAMES 2
#define RING_NEWEST_FORMAT RING_FORMAT_FRAMES /* the highest format that we can read */

#define RING_MIN_SIZE ((uint64) 1024 * 1024)
#define RING_MAX_SIZE ((uint64) 1024 * 1024 * 1024)

/*
 * The identity of a directory, such as the data directory.  No one field is enough: containers
 * share paths, and inode numbers get reused.
 */
typedef struct PathIdentity
{
	uint64 inode;
	uint64 birth_time; /* nanoseconds; 0 if the filesystem has none */
	char path[1024];   /* canonical, padded with zeros */
} PathIdentity;

typedef struct RingHeader
{
	uint32 magic;
	uint32 version;

	/*
	 * Only "timeline" and "crc" ever change in the file, and only in format 1.  They share an
	 * aligned 8-byte word, so a crash cannot tear the update.
	 */
	TimeLineID timeline;
	pg_crc32c crc; /* of the header with this field zeroed */
	uint64 system_identifier;
	uint64 nonce;
	uint64 size; /* of the data area */
	uint32 page_size;
	uint32 segment_size;
	PathIdentity owner;
} RingHeader;

/* A nonce is the random number that names one ring.  It is always printed like this. */
#define NONCE_FORMAT "%016llx"
#define NONCE_ARG(nonce) ((unsigned long long) (nonce))
#define NONCE_DIGITS 16
#define HEX_DIGITS "0123456789abcdefABCDEF"

extern pg_crc32c header_crc_of_bytes(const void *bytes, size_t count);
extern pg_crc32c header_compute_crc(const RingHeader *header);
extern bool header_parse_nonce(const char *text, uint64 *nonce);
extern bool header_identify_file(const char *file, PathIdentity *owner);

#endif
