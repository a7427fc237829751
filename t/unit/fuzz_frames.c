/*
 * A libFuzzer target that reads a damaged ring of format 2.  It runs beside a file
 * "ring", and stands in for the reads of it.
 *
 * The input is a list of five-byte edits: a place, an offset and a new value.  With
 * an odd length the checksums are mended, to reach the checks behind them.
 */
#include "postgres.h"

#include <sanitizer/allocator_interface.h>
#include <unistd.h>

#include "ring/block/layout.h"
#include "ring/contents.h"

#define FILE_SIZE (FRAME_DATA_OFFSET + RING_MIN_SIZE)
#define UNITS (RING_MIN_SIZE / FRAME_MIN_UNIT)

static char intact[FILE_SIZE] pg_attribute_aligned(8);
static char bytes[FILE_SIZE] pg_attribute_aligned(8);
static size_t bytes_read;
static size_t most_memory;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

ssize_t
pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	if (offset < 0 || offset + nbytes > FILE_SIZE)
		abort();
	memcpy(buf, bytes + offset, nbytes);
	bytes_read += nbytes;
	most_memory = Max(most_memory, __sanitizer_get_current_allocated_bytes());
	return (ssize_t) nbytes;
}

static Frame *
frame_at(char *file, size_t unit)
{
	return (Frame *) (file + FRAME_DATA_OFFSET + unit % UNITS * FRAME_MIN_UNIT);
}

static void
mend_checksums(void)
{
	FrameFileHeader *header = (FrameFileHeader *) bytes;

	header->ring.crc = header_compute_crc(&header->ring);
	header->crc = layout_file_header_crc(header);
	for (int copy = 0; copy < 2; copy++)
	{
		FrameState *state = (FrameState *) (bytes + FRAME_STATE_OFFSET(copy));

		state->crc = layout_state_crc(state);
	}
	for (size_t unit = UNITS; unit-- > 0;)
	{
		Frame *frame = frame_at(bytes, unit);

		if (frame->to - frame->from <= (size_t) (bytes + FILE_SIZE - (char *) (frame + 1)))
			frame->wal_crc = layout_wal_crc(frame);
		frame->crc = layout_frame_crc(frame, header->seed);
	}
}

/* Each piece is in order, and unless it was forged, is what the intact file has. */
static void
check_pieces(RingFile *file, bool is_forged)
{
	static char wal[RING_MIN_SIZE];
	XLogRecPtr last = file->start;

	for (int i = 0; i < file->piece_count; i++)
	{
		const RingPiece *piece = &file->pieces[i];
		size_t count = piece->to - piece->from;
		bool is_found = is_forged;

		if (piece->from < last || piece->from >= piece->to || piece->to > file->end ||
			count > sizeof(wal) || !contents_overlay(file, piece->from, wal, count))
			abort();
		last = piece->to;
		for (size_t unit = 0; unit < UNITS && !is_found; unit++)
		{
			const Frame *frame = frame_at(intact, unit);

			is_found = frame->from <= piece->from && frame->to == piece->to &&
					   memcmp((const char *) (frame + 1) + (piece->from - frame->from), wal,
							  count) == 0;
		}
		if (!is_found)
			abort();
	}
}

/* A drained frame whose last unit is the newest frame's first does not hide that. */
static void
check_overlap(void)
{
	size_t newest = 0;
	RingFile file;
	Frame *old;

	memcpy(bytes, intact, FILE_SIZE);
	for (size_t unit = 0; unit < UNITS; unit++)
		if (frame_at(bytes, unit)->generation == 1 &&
			frame_at(bytes, unit)->to > frame_at(bytes, newest)->to)
			newest = unit;
	old = frame_at(bytes, newest - 1);
	old->from = 8;
	old->to = old->from + FRAME_MIN_UNIT;
	mend_checksums();
	ringfile_open(&file, "ring");
	contents_lock_and_read(&file, false);
	if (file.condition != RING_OK || file.end != frame_at(intact, newest)->to)
		abort();
	ringfile_close(&file);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	RingFile file;
	size_t memory;

	if (intact[0] == 0)
	{
		FILE *stream = fopen("ring", "rb");

		if (stream == NULL || fread(intact, FILE_SIZE, 1, stream) != 1 || fclose(stream) != 0)
			abort();
		check_overlap();
	}
	memcpy(bytes, intact, FILE_SIZE);
	for (const uint8_t *edit = data; edit + 5 <= data + size; edit += 5)
	{
		size_t offset = edit[1] | edit[2] << 8;
		char *frame = (char *) frame_at(bytes, edit[3]);
		char *places[] = {
			bytes + offsetof(FrameFileHeader, seed) + offset % 16,
			bytes + offset % offsetof(RingHeader, owner),
			bytes + FRAME_STATE_OFFSET(edit[3] % 2) + offset % sizeof(FrameState),
			frame + offset % sizeof(Frame),
			frame + offsetof(Frame, to) + offset % 3,
			frame + offset % FRAME_MIN_UNIT,
		};

		if (edit[0] >= 240)
			memmove(frame, frame_at(bytes, offset), FRAME_MIN_UNIT);
		else
			*places[edit[0] % lengthof(places)] = (char) edit[4];
	}
	if (size % 2 == 1)
		mend_checksums();

	bytes_read = most_memory = 0;
	memory = __sanitizer_get_current_allocated_bytes();
	ringfile_open(&file, "ring");
	contents_lock_and_read(&file, false);
	if (bytes_read > FILE_SIZE || most_memory > memory + RING_MIN_SIZE ||
		(size == 0 && file.piece_count < 100))
		abort();
	if (file.condition == RING_OK && file.header.version == RING_FORMAT_FRAMES)
		check_pieces(&file, size % 2 == 1);
	ringfile_close(&file);
	return 0;
}
