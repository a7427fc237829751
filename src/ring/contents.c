/*-------------------------------------------------------------------------
 *
 * contents.c
 *	  Lock, read and empty a ring file that nobody is writing, whatever its format.
 *
 * Reading a ring finds its "pieces": the ranges of WAL that it holds, and where each is in the
 * file.  The code for each format does that (see format.h), and the rest works on the pieces.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/file.h>

#include "port/fileops.h"
#include "ring/format.h"
#include "ring/contents.h"
#include "ring/fill.h"

/* How long to wait for a lock that an exiting server, or pg_nvwal, may hold for a moment. */
#define LOCK_TIMEOUT_MS 2000

static const RingFormat *
format_of(const RingFile *file)
{
	return file->header.version == RING_FORMAT_FLAT ? &flat_format : &block_format;
}

/*
 * Lock an open ring without reading it.  With "wait", allow LOCK_TIMEOUT_MS for that.  Returns
 * false if it cannot be opened or another process has the lock, and file->condition then says why.
 */
bool
contents_lock(RingFile *file, bool wait)
{
	if (file->fd < 0 || file->condition == RING_DENIED)
		return false;
	for (int waited = 0; flock(file->fd, LOCK_EX | LOCK_NB) != 0; waited += 20)
	{
		/* Where there are no locks, no server can have made or be using a ring. */
		if (errno == ENOLCK || errno == EOPNOTSUPP || errno == ENOSYS)
			break;
		if (errno != EWOULDBLOCK)
			file_error("lock file", file->path);
		if (!wait || waited >= LOCK_TIMEOUT_MS)
		{
			ringfile_reject(file, RING_LOCKED, "Another process holds its lock.");
			return false;
		}
		pg_usleep(20000L);
	}
	return true;
}

/* Lock an open ring, so that it cannot change, and find its WAL.  May be called again. */
void
contents_lock_and_read(RingFile *file, bool wait)
{
	if (contents_lock(file, wait) && file->has_header && file->pieces == NULL)
		format_of(file)->read(file);
}

/*
 * Does this locked ring hold no WAL?  A ring that was never active can read as damaged, since a
 * block ring has no state until then.  So a damaged ring counts as empty if it has a valid header
 * and no end position.
 */
bool
contents_is_empty(const RingFile *file)
{
	if (file->condition == RING_DAMAGED)
		return file->has_header && file->end == InvalidXLogRecPtr;
	return file->condition == RING_OK && file->start >= file->end;
}

/*
 * Is this file an old copy of a primary's ring?  "reached" is a start position that the ring is
 * known to have reached, or invalid.  "redo" and "checkpoint" are the last checkpoint's redo
 * position and the position of its record.
 *
 * The checkpoint proves nothing if the ring's server had no hook, because such a server can crash
 * before its ring has learned of the checkpoint.
 */
bool
contents_is_old_copy(const RingFile *file, XLogRecPtr reached, XLogRecPtr redo,
					 XLogRecPtr checkpoint)
{
	if (file->is_unpatched)
		return file->start < reached;
	if (format_of(file)->start_always_passes_checkpoint)
		return file->start <= checkpoint;
	return reached != InvalidXLogRecPtr ? file->start < reached : ringfile_wal_end(file) <= redo;
}

/* Was this file's creation cut short?  It then has no header, and only zeros after page one. */
bool
contents_is_half_made(const RingFile *file)
{
	static const char zeros[RING_FILL_UNIT];
	char page[RING_FILL_UNIT];
	ssize_t count = sizeof(page);

	if (file->condition != RING_DAMAGED || file->has_header)
		return false;
	for (off_t offset = sizeof(page); count == sizeof(page); offset += count)
	{
		count = read_at(file->fd, page, sizeof(page), offset);
		if (errno != 0 || memcmp(page, zeros, count) != 0)
			return false;
	}
	return true;
}

/* Return the index of the first piece that ends after "lsn", or piece_count if there is none. */
static int
find_piece(const RingFile *file, XLogRecPtr lsn)
{
	int low = 0;
	int high = file->piece_count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (file->pieces[middle].to > lsn)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Set *from and *to to the next contiguous range of WAL at or after *from.  False if none. */
bool
contents_next_range(const RingFile *file, XLogRecPtr *from, XLogRecPtr *to)
{
	int i = find_piece(file, *from);

	if (i == file->piece_count)
		return false;
	*from = Max(*from, file->pieces[i].from);
	while (i + 1 < file->piece_count && file->pieces[i + 1].from == file->pieces[i].to)
		i++;
	*to = file->pieces[i].to;
	return true;
}

/*
 * Copy the WAL that the ring has into a buffer that begins at "lsn", and leave the other bytes as
 * they are.  Returns false, with file->condition set, if a read fails.
 */
bool
contents_overlay(RingFile *file, XLogRecPtr lsn, char *buf, size_t count)
{
	for (int i = find_piece(file, lsn); i < file->piece_count && file->pieces[i].from < lsn + count;
		 i++)
	{
		const RingPiece *piece = &file->pieces[i];
		XLogRecPtr from = Max(piece->from, lsn);

		if (!ringfile_read_bytes(file, buf + (from - lsn), Min(piece->to, lsn + count) - from,
								 piece->offset + (off_t) (from - piece->from)))
			return false;
	}
	return true;
}

/*
 * Do two locked rings have the same WAL wherever they overlap?  Rings of different timelines are
 * not compared, and count as agreeing.  Returns false if a read fails.
 */
bool
contents_agree(RingFile *one, RingFile *other)
{
	PGAlignedXLogBlock ours;
	PGAlignedXLogBlock theirs;
	XLogRecPtr from = InvalidXLogRecPtr;

	for (XLogRecPtr to;
		 one->header.timeline == other->header.timeline && contents_next_range(one, &from, &to);
		 from = to)
	{
		to = Min(to, from + XLOG_BLCKSZ);
		if (!contents_overlay(one, from, ours.data, to - from))
			return false;
		theirs = ours;
		if (!contents_overlay(other, from, theirs.data, to - from) ||
			memcmp(ours.data, theirs.data, to - from) != 0)
			return false;
	}
	return true;
}

/*
 * Treat a locked ring as ending at "end", or as near to that as its size allows.  The file is not
 * changed.  For the block format this does nothing and returns false: a checksum covers the end
 * there, so the stored end cannot be wrong.
 */
bool
contents_move_end(RingFile *file, XLogRecPtr end)
{
	if (format_of(file)->move_end == NULL)
		return false;
	format_of(file)->move_end(file, end);
	return true;
}

/*
 * Durably empty a ring whose WAL is synced in pg_wal.  The file keeps the end of that WAL as its
 * start, so a copy of the cluster that lacks the WAL is still refused.  Returns false with errno
 * set on failure.
 */
bool
contents_make_empty(const RingFile *file)
{
	return format_of(file)->empty(file, ringfile_wal_end(file));
}

/* This file has no valid header.  Does the rest of it look like a ring that holds WAL? */
bool
contents_may_hold_wal(const RingFile *file)
{
	return flat_format.may_hold_wal(file) || block_format.may_hold_wal(file);
}
