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

extern bool persist_open_ring(Ring *ring, int fd, const char *path, const RingHeader *header);
extern void persist_close_ring(Ring *ring);
extern void persist_reset_ring(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);
extern bool persist_has_room(const Ring *ring, XLogRecPtr upto);
extern void persist_stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
extern uint64 persist_inserted_wal(const Ring *ring, XLogRecPtr upto);
extern uint64 persist_staged_wal(const Ring *ring, XLogRecPtr upto);
extern void persist_prefault(const Ring *ring, XLogRecPtr upto);
extern void persist_advance_start(const Ring *ring, XLogRecPtr upto);
extern bool persist_ring_is_intact(const Ring *ring, const RingHeader *made);

#endif
