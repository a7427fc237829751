/*-------------------------------------------------------------------------
 *
 * undrained.h
 *	  Count the commits that only the ring holds.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_UNDRAINED_H
#define NVWAL_UNDRAINED_H

#include "datatype/timestamp.h"

typedef struct Undrained
{
	uint64 commits;
	TimestampTz oldest; /* if there are any */
} Undrained;

extern Undrained undrained_count(void);

#endif
