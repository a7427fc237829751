/*-------------------------------------------------------------------------
 *
 * unused_rings.h
 *	  The rings in a directory that no marker of ours names.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_UNUSED_RINGS_H
#define NVWAL_UNUSED_RINGS_H

#include "catalog/pg_control.h"
#include "ring/ringfile.h"

typedef bool (*RingTest)(RingFile *ring, const void *context);

/* A ring that is kept only until recovery has replayed all its WAL. */
typedef struct KeptRing
{
	char path[MAXPGPATH]; /* empty if there is none */
	uint64 nonce;
	TimeLineID timeline;
	XLogRecPtr end; /* of its WAL; invalid if it has none */
} KeptRing;

extern bool unused_rings_remove_if_replayed(const KeptRing *kept, XLogRecPtr replayed,
											TimeLineID timeline);
extern bool unused_rings_find(RingFile *ring, const char *directory, uint64 system_identifier,
							  RingTest test, const void *context);
extern bool unused_rings_find_own(RingFile *ring, const char *directory, uint64 system_identifier,
								  uint64 except_nonce);
extern bool unused_rings_is_marked(const RingFile *ring);
extern void unused_rings_set_aside(RingFile *ring);
extern void unused_rings_ignore(const RingFile *ring);
extern void unused_rings_tidy(const char *directory, const ControlFileData *control);

#endif
