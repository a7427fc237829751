/*-------------------------------------------------------------------------
 *
 * create.h
 *	  Create a ring file, and open it for writing.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CREATE_H
#define NVWAL_CREATE_H

#include "ring/ringfile.h"
#include "ring/writer.h"

extern void create_ring_file(RingFile *file, const char *directory, const RingHeader *header,
							 Ring *ring, bool is_unpatched);
extern int create_scratch_ring(const char *directory, Ring *ring);

#endif
