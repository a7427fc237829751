/*-------------------------------------------------------------------------
 *
 * read.c
 *	  Read a ring file of format 2.
 *
 * Recovery tries every unit of the file as the start of a frame, and lists the WAL of the valid
 * frames as pieces.  A gap between frames is not an error: a write was torn, or has been
 * overwritten, or its commit went to pg_wal.  The caller finds out whether the WAL is complete,
 * by overlaying pg_wal with the pieces.
 *
 * The file is read once, through a sliding window, and yields at most one piece for each unit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/fileops.h"
#include "ring/block/layout.h"
#include "ring/format.h"

/*
 * Give up after checksumming this many times the ring's size.  That bounds the time spent on a
 * damaged file that is full of valid headers with invalid WAL.
 */
#define MAX_CHECKSUM_PASSES 16

typedef struct FrameScan
{
	RingFile *file;
	FrameFileHeader header;
	FrameState state; /* all zeros if no copy is valid */
	char *window;	  /* holds [window_from, window_to) of the frames' part of the file */
	uint64 window_from;
	uint64 window_to;
	uint64 checked; /* bytes of WAL checksummed so far */
} FrameScan;

/* Return the newest valid copy of the state, or all zeros if neither is valid. */
static FrameState
read_state(const RingFile *file)
{
	FrameState newest = {0};

	for (int copy = 0; copy < 2; copy++)
	{
		FrameState state;

		if (read_at(file->fd, &state, sizeof(state), FRAME_STATE_OFFSET(copy)) == sizeof(state) &&
			layout_state_is_valid(&state) && state.sequence >= newest.sequence)
			newest = state;
	}
	return newest;
}

/* Read and check the file's header.  Rejects the file and returns false if that fails. */
static bool
read_header(FrameScan *scan)
{
	const FrameFileHeader *header = &scan->header;

	if (!ringfile_read_bytes(scan->file, &scan->header, sizeof(*header), 0))
		return false;
	if (EQ_CRC32C(header->crc, layout_file_header_crc(header)) && header->unit >= FRAME_MIN_UNIT &&
		header->unit <= FRAME_MAX_UNIT && (header->unit & (header->unit - 1)) == 0 &&
		header->ring.size % header->unit == 0)
		return true;
	ringfile_reject(scan->file, RING_DAMAGED, "The second part of the ring header is wrong.");
	return false;
}

/*
 * Return a pointer to offset "at" of the frames' part of the file, sliding the window so that it
 * holds the longest frame that could begin there.  Returns NULL if a read fails.
 */
static const Frame *
read_window_at(FrameScan *scan, uint64 at)
{
	uint64 size = scan->file->header.size;
	size_t longest = frame_max_length(size);

	if (Min(at + longest, size) > scan->window_to)
	{
		size_t kept = scan->window_to - at;
		size_t count = Min(4 * longest - kept, size - scan->window_to);

		memmove(scan->window, scan->window + (at - scan->window_from), kept);
		if (!ringfile_read_bytes(scan->file, scan->window + kept, count,
								 FRAME_DATA_OFFSET + (off_t) scan->window_to))
			return NULL;
		scan->window_from = at;
		scan->window_to += count;
	}
	return (const Frame *) (scan->window + (at - scan->window_from));
}

/*
 * Is there a complete frame of the current generation at "at"?  If the state is lost, accept any
 * generation, so that the caller does not take the ring to be empty.
 */
static bool
frame_is_valid(FrameScan *scan, const Frame *frame, uint64 at)
{
	uint64 size = scan->file->header.size;

	if (frame->generation == 0 ||
		!EQ_CRC32C(frame->crc, layout_frame_crc(frame, scan->header.seed)) ||
		frame->from > frame->to ||
		frame->to - frame->from > Min(frame_max_length(size), size - at) - sizeof(Frame))
		return false;
	if (scan->state.magic != 0 &&
		(frame->generation != scan->state.generation || frame->timeline != scan->state.timeline))
		return false;
	scan->checked += frame->to - frame->from;
	return EQ_CRC32C(frame->wal_crc, layout_wal_crc(frame));
}

/* List each valid frame as a piece, and advance the file's start and end to match. */
static void
collect_frames(FrameScan *scan)
{
	RingFile *file = scan->file;
	uint64 size = file->header.size;
	const Frame *frame;

	file->pieces = palloc(size / scan->header.unit * sizeof(RingPiece));
	scan->window = palloc(4 * frame_max_length(size));

	/*
	 * Do not skip the units inside a valid frame.  An old frame stays valid if a new one has
	 * overwritten its last bytes with the same values, and the new one then begins inside it.
	 */
	for (uint64 at = 0; at < size && (frame = read_window_at(scan, at)) != NULL;
		 at += scan->header.unit)
	{
		if (scan->checked > MAX_CHECKSUM_PASSES * size)
		{
			ringfile_reject(file, RING_DAMAGED, "Too many of its frames are damaged.");
			break;
		}
		if (!frame_is_valid(scan, frame, at))
			continue;
		file->pieces[file->piece_count++] =
			(RingPiece){frame->from, frame->to, FRAME_DATA_OFFSET + (off_t) (at + sizeof(Frame))};
		file->start = Max(file->start, frame->drained);
		file->end = Max(file->end, frame->to);
	}
	pfree(scan->window);
}

static int
compare_pieces(const void *a, const void *b)
{
	const RingPiece *one = a;
	const RingPiece *other = b;

	return (one->from > other->from) - (one->from < other->from);
}

/* Sort the pieces, and trim from each what is drained or covered by an earlier one. */
static void
merge_pieces(RingFile *file)
{
	XLogRecPtr covered = file->start;
	int count = 0;

	qsort(file->pieces, file->piece_count, sizeof(RingPiece), compare_pieces);
	for (int i = 0; i < file->piece_count; i++)
	{
		RingPiece piece = file->pieces[i];
		XLogRecPtr from = Max(piece.from, covered);

		if (from >= piece.to)
			continue;
		file->pieces[count++] = (RingPiece){from, piece.to,
											piece.offset + (off_t) (from - piece.from)};
		covered = piece.to;
	}
	file->piece_count = count;
}

/* Find the file's start, end and pieces, or reject it as damaged. */
static void
read_ring(RingFile *file)
{
	FrameScan scan = {.file = file, .state = read_state(file)};

	/* Set these first, so that a damaged ring is not mistaken for one that was never used. */
	file->start = file->end = scan.state.start;
	file->header.timeline = scan.state.timeline;
	if (!read_header(&scan) ||
		!ringfile_has_length(file, FRAME_DATA_OFFSET + (off_t) file->header.size) ||
		scan.state.sealed)
		return;
	collect_frames(&scan);
	if (file->condition != RING_OK)
		return;
	if (scan.state.magic == 0)
		ringfile_reject(file, RING_DAMAGED, "Both copies of its state are damaged.");
	else if (file->piece_count == 0)
		ringfile_reject(file, RING_DAMAGED, "It is in use, but has no valid frame.");

	merge_pieces(file);

	/*
	 * A crash during the first activation can leave one empty frame and no state.  Clear the end,
	 * so that contents_is_empty() takes such a ring as never used.
	 */
	if (scan.state.magic == 0 && file->start >= file->end && file->piece_count == 0)
		file->end = InvalidXLogRecPtr;
}

/* Durably seal the ring at "lsn", in both copies.  Returns false with errno set on failure. */
static bool
make_empty(const RingFile *file, XLogRecPtr lsn)
{
	FrameState state = read_state(file);

	state.sealed = true;
	state.start = lsn;
	for (int copy = 0; copy < 2; copy++)
	{
		state.sequence++;
		state.crc = layout_state_crc(&state);
		if (!ringfile_write_durably(file, &state, sizeof(state),
									FRAME_STATE_OFFSET(state.sequence % 2)))
			return false;
	}
	return true;
}

/* For a file with no valid header: does it have a valid state that is not sealed? */
static bool
may_hold_wal(const RingFile *file)
{
	FrameState state = read_state(file);

	return state.magic != 0 && !state.sealed;
}

const RingFormat block_format = {
	.read = read_ring,
	.empty = make_empty,
	.may_hold_wal = may_hold_wal,
};
