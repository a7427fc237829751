/*-------------------------------------------------------------------------
 *
 * writer_support.h
 *	  What a ring's writer needs from the server: locks, gates, WAL and a clock.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WRITER_SUPPORT_H
#define NVWAL_WRITER_SUPPORT_H

#include "ring/writer.h"

extern const RingHost ring_host;

extern void ring_host_share(void);

#endif
