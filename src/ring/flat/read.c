/*-------------------------------------------------------------------------
 *
 * read.c
 *	  Read a ring file of format 1.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/fileops.h"
#include "ring/flat/layout.h"
#include "ring/format.h"

/* Set the ring's end, and list its WAL as one piece, or as two if it wraps around. */
static void
move_end(RingFile *file, XLogRecPtr end)
{
	uint64 size = file->header.size;

	file->end = Min(end, file->start + size);
	file->piece_count = 0;
	for (XLogRecPtr lsn = file->start; lsn < file->end;)
	{
		uint64 count = Min(file->end - lsn, size - lsn % size);

		file->pieces[file->piece_count++] = (RingPiece){lsn, lsn + count,
														(off_t) (RING_DATA_OFFSET + lsn % size)};
		lsn += count;
	}
}

/* Read start and end, and list the WAL between them.  Rejects a damaged file. */
static void
read_ring(RingFile *file)
{
	uint64 size = file->header.size;

	if (!ringfile_read_bytes(file, &file->start, sizeof(uint64), RING_START_OFFSET) ||
		!ringfile_read_bytes(file, &file->end, sizeof(uint64), RING_END_OFFSET) ||
		!ringfile_has_length(file, (off_t) (RING_DATA_OFFSET + size)))
		return;
	if (file->end > file->start && file->end - file->start > size)
	{
		ringfile_reject(file, RING_DAMAGED,
						"The range from %X/%X to %X/%X is larger than the ring.",
						LSN_FORMAT_ARGS(file->start), LSN_FORMAT_ARGS(file->end));
		return;
	}
	file->pieces = palloc(2 * sizeof(RingPiece));
	move_end(file, file->end);
}

/* Durably move start to "lsn".  Returns false with errno set on failure. */
static bool
make_empty(const RingFile *file, XLogRecPtr lsn)
{
	return ringfile_write_durably(file, &lsn, sizeof(lsn), RING_START_OFFSET);
}

/* For a file with no valid header: do start and end look like those of a non-empty ring? */
static bool
may_hold_wal(const RingFile *file)
{
	XLogRecPtr start;
	XLogRecPtr end;

	return read_at(file->fd, &start, sizeof(start), RING_START_OFFSET) == sizeof(start) &&
		   read_at(file->fd, &end, sizeof(end), RING_END_OFFSET) == sizeof(end) && start < end &&
		   end - start <= RING_MAX_SIZE;
}

const RingFormat flat_format = {
	.read = read_ring,
	.move_end = move_end,
	.empty = make_empty,
	.may_hold_wal = may_hold_wal,
	.start_always_passes_checkpoint = true,
};
