/*-------------------------------------------------------------------------
 *
 * contents.h
 *	  The WAL in a ring file that nobody is writing, whatever its format.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CONTENTS_H
#define NVWAL_CONTENTS_H

#include "ring/ringfile.h"

extern bool contents_lock(RingFile *file, bool wait);
extern void contents_lock_and_read(RingFile *file, bool wait);
extern bool contents_is_empty(const RingFile *file);
extern bool contents_is_old_copy(const RingFile *file, XLogRecPtr reached, XLogRecPtr redo,
								 XLogRecPtr checkpoint);
extern bool contents_is_half_made(const RingFile *file);
extern bool contents_next_range(const RingFile *file, XLogRecPtr *from, XLogRecPtr *to);
extern bool contents_overlay(RingFile *file, XLogRecPtr lsn, char *buf, size_t count);
extern bool contents_agree(RingFile *one, RingFile *other);
extern bool contents_move_end(RingFile *file, XLogRecPtr end);
extern bool contents_make_empty(const RingFile *file);
extern bool contents_may_hold_wal(const RingFile *file);

#endif
