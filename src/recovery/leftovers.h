/*-------------------------------------------------------------------------
 *
 * leftovers.h
 *	  The rings in a directory that no marker of ours names.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LEFTOVERS_H
#define NVWAL_LEFTOVERS_H

#include "ring/ringfile.h"

extern void leftovers_find_own(RingFile *ring, const char *directory, uint64 system_identifier,
							   uint64 except_nonce);
extern void leftovers_tidy(const char *directory);

#endif
