/*-------------------------------------------------------------------------
 *
 * mapped.h
 *	  The writer for a ring that is the WAL buffers.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_MAPPED_H
#define NVWAL_FLAT_MAPPED_H

#include "ring/writer.h"

extern const RingWriter mapped_writer;

#endif
