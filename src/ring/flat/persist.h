/*-------------------------------------------------------------------------
 *
 * persist.h
 *	  The stores that keep the invariant of format 1.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_PERSIST_H
#define NVWAL_FLAT_PERSIST_H

#include "ring/writer.h"

extern bool ring_open(Ring *ring, int fd, const char *path, const RingHeader *header);
extern void ring_close(Ring *ring);
extern void ring_reset(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);
extern bool ring_has_room(const Ring *ring, XLogRecPtr upto);
extern void ring_stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
extern uint64 ring_persist_stored(const Ring *ring, XLogRecPtr upto);
extern uint64 ring_persist_staged(const Ring *ring, XLogRecPtr upto);
extern void ring_map_ahead(const Ring *ring, XLogRecPtr upto);
extern void ring_drained(const Ring *ring, XLogRecPtr upto);
extern bool ring_is_intact(const Ring *ring, const RingHeader *made);

#endif
