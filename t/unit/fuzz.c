/*
 * A libFuzzer target that examines a crashed cluster with a damaged marker and
 * ring.  It runs in the data directory, with the ring at ../ring.
 *
 * The input is a list of five-byte edits: a place, an offset and a new value.
 * With an odd length the checksums are mended, to reach the checks behind them.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "port/fileops.h"
#include "recovery/recovery.h"
#include "ring/flat/layout.h"

#define RING_PATH "../ring"
#define RING_BYTES (RING_DATA_OFFSET + RING_MIN_SIZE)

typedef struct Files
{
	Marker marker;
	union
	{
		RingHeader header;
		char bytes[RING_BYTES];
	} ring;
} Files;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
load(const char *path, void *bytes, size_t count)
{
	int fd = open(path, O_RDONLY);

	if (fd < 0 || (size_t) read_at(fd, bytes, count, 0) != count)
		abort();
	close(fd);
}

static void
store(const char *path, const void *bytes, size_t count)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || ftruncate(fd, (off_t) count) != 0)
		abort();
	write_at(fd, path, bytes, count, 0);
	close(fd);
}

static void
mend_checksums(Files *files)
{
	files->ring.header.crc = header_compute_crc(&files->ring.header);
	INIT_CRC32C(files->marker.crc);
	COMP_CRC32C(files->marker.crc, &files->marker, offsetof(Marker, crc));
	FIN_CRC32C(files->marker.crc);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static Files intact;
	static Files files;

	/* The path in the marker is parsed and printed, but never opened. */
	static Cluster cluster = {.ring_file = RING_PATH};
	size_t marker_size = sizeof(Marker);
	size_t ring_size = RING_BYTES;
	XLogRecPtr start;
	ClusterState state;
	bool crc_ok;

	if (cluster.control == NULL)
	{
		cluster.control = get_controlfile(".", &crc_ok);
		load(MARKER_FILE, &intact.marker, sizeof(Marker));
		load(RING_PATH, &intact.ring, RING_BYTES);
	}
	files = intact;
	memcpy(&start, intact.ring.bytes + RING_START_OFFSET, sizeof(start));
	for (const uint8_t *edit = data; edit + 5 <= data + size; edit += 5)
	{
		size_t offset = edit[1] | edit[2] << 8 | edit[3] << 16;
		char *places[] = {
			(char *) &files.marker + offset % sizeof(Marker),
			files.ring.bytes + offset % sizeof(RingHeader),
			files.ring.bytes + RING_START_OFFSET + offset % 8,
			files.ring.bytes + RING_END_OFFSET + offset % 8,
			files.ring.bytes + RING_DATA_OFFSET + (start + offset % 32768) % RING_MIN_SIZE,
		};

		if (edit[0] == 254)
			marker_size = offset % sizeof(Marker);
		else if (edit[0] == 255)
			ring_size = offset % RING_BYTES;
		else
			*places[edit[0] % lengthof(places)] = (char) edit[4];
	}
	if (size % 2 == 1)
		mend_checksums(&files);
	store(MARKER_FILE, &files.marker, marker_size);
	store(RING_PATH, &files.ring, ring_size);

	recovery_examine(&state, &cluster);
	recovery_close(&state);
	if (state.action == ACTION_REFUSE)
		refusal_report(&state, DEBUG1);

	/* Damage to what the checksums cover must be found.  A named ring can stand in for its marker.
	 */
	if (size % 2 == 0 && state.marker_condition == MARKER_OK &&
		(marker_size != sizeof(Marker) ||
		 memcmp(&files.marker, &intact.marker, sizeof(Marker)) != 0))
		abort();
	if (size % 2 == 0 && state.action != ACTION_REFUSE &&
		(ring_size != RING_BYTES ||
		 memcmp(&files.ring.header, &intact.ring.header, sizeof(RingHeader)) != 0))
		abort();
	if (size == 0 && state.action != ACTION_APPLY)
		abort();
	return 0;
}
