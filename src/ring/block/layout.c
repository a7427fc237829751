/*-------------------------------------------------------------------------
 *
 * layout.c
 *	  The checksums of a ring file of format 2.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/block/layout.h"

StaticAssertDecl(sizeof(FrameFileHeader) == 1104 && sizeof(FrameState) == 40 && sizeof(Frame) == 48,
				 "these are a stored format");

static pg_crc32c
checksum(uint64 seed, const void *bytes, size_t count)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &seed, sizeof(seed));
	COMP_CRC32C(crc, bytes, count);
	FIN_CRC32C(crc);
	return crc;
}

pg_crc32c
layout_file_header_crc(const FrameFileHeader *header)
{
	return checksum(0, header, offsetof(FrameFileHeader, crc));
}

pg_crc32c
layout_state_crc(const FrameState *state)
{
	return checksum(0, state, offsetof(FrameState, crc));
}

bool
layout_state_is_valid(const FrameState *state)
{
	return state->magic == FRAME_STATE_MAGIC && EQ_CRC32C(state->crc, layout_state_crc(state));
}

pg_crc32c
layout_frame_crc(const Frame *frame, uint64 seed)
{
	return checksum(seed, frame, offsetof(Frame, crc));
}

pg_crc32c
layout_wal_crc(const Frame *frame)
{
	return checksum(0, frame + 1, frame->to - frame->from);
}
