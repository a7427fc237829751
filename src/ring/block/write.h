/*-------------------------------------------------------------------------
 *
 * write.h
 *	  The writer for a ring on a disk.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_WRITE_H
#define NVWAL_BLOCK_WRITE_H

#include "ring/writer.h"

extern const RingWriter block_writer;

#endif
