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

extern bool leftovers_find(RingFile *ring, const char *directory, uint64 system_identifier,
						   RingTest test, const void *context);
extern bool leftovers_find_own(RingFile *ring, const char *directory, uint64 system_identifier,
							   uint64 except_nonce);
extern bool leftovers_is_marked(const RingFile *ring);
extern void leftovers_set_aside(RingFile *ring);
extern void leftovers_give_up(const RingFile *ring);
extern void leftovers_tidy(const char *directory, const ControlFileData *control);

#endif
