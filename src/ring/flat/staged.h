/*-------------------------------------------------------------------------
 *
 * staged.h
 *	  The writer for a ring that commits copy their WAL to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_STAGED_H
#define NVWAL_FLAT_STAGED_H

#include "ring/writer.h"

extern const RingWriter staged_writer;

#endif
