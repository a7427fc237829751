/*-------------------------------------------------------------------------
 *
 * read.h
 *	  Read a ring file of format 2.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_READ_H
#define NVWAL_BLOCK_READ_H

#include "ring/format.h"

extern const RingFormat block_format;

#endif
