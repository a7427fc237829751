/*-------------------------------------------------------------------------
 *
 * segcheck.h
 *	  Check that pg_wal's filesystem and device are safe for nvwal.write_method.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SEGCHECK_H
#define NVWAL_SEGCHECK_H

#include "ring/flat/cache_flush.h"
#include "utils/guc.h"

typedef enum WriteMethod
{
	WRITE_STOCK,
	WRITE_DIRECT,
	WRITE_OPEN_DIRECT,
	WRITE_MMAP,
} WriteMethod;

/* How pg_wal is written.  Set in the postmaster, and inherited by its children. */
typedef struct SegmentSetup
{
	/* The settings */
	int method; /* a WriteMethod */
	bool partial_page_writes;
	bool assume_persistent_cache;

	/* What segcheck_write_method() finds */
	uint32 sector_size;
	Store store;	  /* for WRITE_MMAP */
	bool needs_dsync; /* WRITE_OPEN_DIRECT alone could leave metadata unsynced */

	const char *ring_path; /* if the WAL buffers are a ring, else NULL */
} SegmentSetup;

extern SegmentSetup segment_setup;
extern const struct config_enum_entry write_methods[];

extern void segcheck_write_method(SegmentSetup *setup);
extern bool segcheck_is_allocated(int fd);

#endif
