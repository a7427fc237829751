/*-------------------------------------------------------------------------
 *
 * layout.h
 *	  The ring file of format 2.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_LAYOUT_H
#define NVWAL_BLOCK_LAYOUT_H

#include "ring/header.h"

/*
 * The file has a FrameFileHeader at 0, which never changes, two copies of the FrameState, and then
 * frames.  All are in the machine's byte order.
 *
 * The "unit" is a power of two that is chosen when the file is made (see device.c).  The server
 * aligns and pads each write to whole units, so that no write shares a sector with another.
 */
#define FRAME_MIN_UNIT 4096
#define FRAME_MAX_UNIT 65536
#define FRAME_STATE_OFFSET(copy) ((off_t) (1 + (copy)) * FRAME_MAX_UNIT)
#define FRAME_DATA_OFFSET FRAME_STATE_OFFSET(2)

#define FRAME_STATE_MAGIC 0x5453574E /* "NWST" */

typedef struct FrameFileHeader
{
	RingHeader ring; /* its timeline is 0 */
	uint64 seed;	 /* random, so that user data cannot imitate a frame */
	uint32 unit;
	pg_crc32c crc; /* of all that precedes it */
} FrameFileHeader;

/*
 * The part of the metadata that changes.  Of the valid copies, the one with the higher sequence
 * number is current.
 */
typedef struct FrameState
{
	uint32 magic;
	uint32 sealed; /* the ring is empty, whatever frames remain */
	uint64 sequence;
	uint64 generation; /* frames of any other are ignored */
	XLogRecPtr start;  /* pg_wal is synced up to here */
	TimeLineID timeline;
	pg_crc32c crc; /* of all that precedes it */
} FrameState;

/* The header of a frame.  The WAL in [from, to) follows it. */
typedef struct Frame
{
	uint64 generation;
	XLogRecPtr from; /* the durable position when the frame was issued */
	XLogRecPtr to;
	XLogRecPtr drained; /* the drained position at that time */
	TimeLineID timeline;
	uint32 unused;
	pg_crc32c wal_crc;
	pg_crc32c crc; /* of the seed, and all that precedes it */
} Frame;

/* The largest frame, with its header and padding. */
#define FRAME_MAX_LENGTH ((uint64) 512 * 1024)

static inline size_t
frame_max_length(uint64 ring_size)
{
	return Min(ring_size / 8, FRAME_MAX_LENGTH);
}

/* Return the length on disk of a frame for [from, to), with its header and padding. */
static inline uint64
frame_length(uint32 unit, XLogRecPtr from, XLogRecPtr to)
{
	return TYPEALIGN64(unit, sizeof(Frame) + (to - from));
}

extern pg_crc32c layout_file_header_crc(const FrameFileHeader *header);
extern pg_crc32c layout_state_crc(const FrameState *state);
extern bool layout_state_is_valid(const FrameState *state);
extern pg_crc32c layout_frame_crc(const Frame *frame, uint64 seed);
extern pg_crc32c layout_wal_crc(const Frame *frame);

#endif
