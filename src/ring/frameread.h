/*-------------------------------------------------------------------------
 *
 * frameread.h
 *	  Read a ring file of format 2.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FRAMEREAD_H
#define NVWAL_FRAMEREAD_H

#include "ring/format.h"

extern const RingFormat frames_format;

#endif
