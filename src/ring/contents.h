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

extern bool ringfile_take_lock(RingFile *file, bool patient);
extern void ringfile_lock(RingFile *file, bool patient);
extern bool ringfile_is_empty(const RingFile *file);
extern bool ringfile_predates(const RingFile *file, XLogRecPtr reached, XLogRecPtr redo,
							  XLogRecPtr checkpoint);
extern bool ringfile_is_half_made(const RingFile *file);
extern bool ringfile_next_range(const RingFile *file, XLogRecPtr *from, XLogRecPtr *to);
extern bool ringfile_overlay(RingFile *file, XLogRecPtr lsn, char *buf, size_t count);
extern bool ringfile_agree(RingFile *one, RingFile *other);
extern bool ringfile_move_end(RingFile *file, XLogRecPtr end);
extern bool ringfile_empty(const RingFile *file);
extern bool ringfile_has_range(const RingFile *file);

#endif
