/*-------------------------------------------------------------------------
 *
 * host.h
 *	  The server, as a ring's writer sees it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HOST_H
#define NVWAL_HOST_H

#include "ring/writer.h"

extern const RingHost ring_host;

#endif
