/*-------------------------------------------------------------------------
 *
 * read.h
 *	  Read a ring file of format 1.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_READ_H
#define NVWAL_FLAT_READ_H

#include "ring/format.h"

extern const RingFormat flat_format;

#endif
