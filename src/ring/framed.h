/*-------------------------------------------------------------------------
 *
 * framed.h
 *	  The writer for a ring on a disk.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FRAMED_H
#define NVWAL_FRAMED_H

#include "ring/writer.h"

extern const RingWriter framed_writer;

#endif
