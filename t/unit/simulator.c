/*
 * Crash the real ring code where only flushed and fenced cache lines are sure
 * to survive.  This file stands in for libpmem.
 *
 * Usage: simulator mapped|staged dax|msync SEED IMAGES
 */
#include "postgres.h"

#include <libpmem.h>

#include "model.h"
#include "ring/flat/layout.h"
#include "ring/writer.h"
#include "ring/header.h"

#define LINE 64
#define DATA_SIZE 2048
#define FILE_SIZE (RING_DATA_OFFSET + DATA_SIZE)
#define LINES (FILE_SIZE / LINE)
#define COMMITTERS 4

/* Copies of lines, each with the time at which it was taken, or 0. */
typedef struct Lines
{
	char bytes[FILE_SIZE];
	uint64 time[LINES];
} Lines;

static char cache[FILE_SIZE] pg_attribute_aligned(4096);
static Lines medium;
static uint64 now;
static Lines flushed[MAX_PROCESSES]; /* and not yet fenced */
static long images_left;
static long images_with_wal;
static bool staged;

/* Cut the power: each dirty line has or has not reached the medium. */
static void
check_crash_image(void)
{
	static char image[FILE_SIZE];
	uint32 odds = pick(5);
	RingHeader header;
	XLogRecPtr start;
	XLogRecPtr end;

	for (size_t offset = 0; offset < FILE_SIZE; offset += LINE)
		memcpy(image + offset, (pick(4) < odds ? cache : medium.bytes) + offset, LINE);
	memcpy(&header, image, sizeof(header));
	memcpy(&start, image + RING_START_OFFSET, sizeof(start));
	memcpy(&end, image + RING_END_OFFSET, sizeof(end));
	images_left--;

	require(header.crc == header_compute_crc(&header), "the header is whole");
	if (!marker)
	{
		require(start >= end, "a ring without a marker is empty");
		return;
	}
	require(header.timeline == timeline && start != 0 && end != 0, "a marker's ring is set up");
	require(start <= synced, "every byte below start is in pg_wal");
	require(start >= published, "start is durable before Flush is published");
	require(acknowledged <= Max(start, end), "no acknowledged commit is lost");
	for (XLogRecPtr lsn = start; lsn < end; lsn++)
		require(image[RING_DATA_OFFSET + lsn % DATA_SIZE] == wal_byte(lsn),
				"every byte in [start, end) is durable");
	images_with_wal += start < end;
}

static void
copy_line(Lines *to, const char *from, size_t line, uint64 time)
{
	memcpy(to->bytes + line * LINE, from + line * LINE, LINE);
	to->time[line] = time;
}

/* A line can be evicted at any time. */
static void
disturb(void)
{
	if (pick(4) == 0)
		copy_line(&medium, cache, pick(LINES), ++now);
	if (pick(4) == 0 || !scheduling)
		check_crash_image();
}

void
pmem_flush(const void *addr, size_t len)
{
	size_t offset = (const char *) addr - cache;

	require(offset + len <= FILE_SIZE, "flushes stay within the file");
	step();
	for (size_t line = offset / LINE; line * LINE < offset + len; line++)
		copy_line(&flushed[current - processes], cache, line, ++now);
	step();
}

void
pmem_drain(void)
{
	const Lines *own = &flushed[current - processes];

	step();
	for (size_t line = 0; line < LINES; line++)
		if (own->time[line] > medium.time[line])
			copy_line(&medium, own->bytes, line, own->time[line]);
	step();
}

void *
pmem_memcpy_nodrain(void *pmemdest, const void *src, size_t len)
{
	memcpy(pmemdest, src, len);
	pmem_flush(pmemdest, len);
	return pmemdest;
}

int
pmem_msync(const void *addr, size_t len)
{
	pmem_flush(addr, len);
	pmem_drain();
	return 0;
}

/* Mapped, a record goes into the ring itself, where core allows reuse. */
static XLogRecPtr
insert(void)
{
	XLogRecPtr from = reserved;
	XLogRecPtr upto = from + (uint64) 8 * (1 + pick(pick(8) == 0 ? 150 : 20));

	reserved = upto;
	current->inserting_at = from;
	while (!staged && upto > published + DATA_SIZE)
		step();
	for (XLogRecPtr lsn = from; !staged && lsn < upto; lsn++)
	{
		cache[RING_DATA_OFFSET + lsn % DATA_SIZE] = wal_byte(lsn);
		if (pick(100) == 0)
			step();
	}
	step();
	current->inserting_at = 0;
	return upto;
}

static const RingHost host = {.await = await,
							  .read = read_buffers,
							  .is_active = is_active,
							  .lock = lock,
							  .unlock = unlock,
							  .begin_persist = step};

static void
wal_writer(void)
{
	while (committers_left > 0)
		if (pick(30) == 0)
			drain(finished_upto());
		else
			step();
	current->done = true;
}

/* From activation to deactivation.  As on a standby, positions may go back. */
static void
run_stream(void)
{
	reserved = synced = published = acknowledged = (uint64) 8 * (1 + pick(10000));
	ring.writer->reset(&ring, ++timeline, reserved);
	marker = true;
	for (int i = 0; i < 8; i++)
		step();

	run(COMMITTERS, (void (*[])(void)){wal_writer}, 1);
	drain(reserved);
	marker = false;
}

int
main(int argc, char **argv)
{
	RingHeader header = {.magic = RING_MAGIC, .version = RING_FORMAT_FLAT};
	long images;

	require(argc == 5, "usage: simulator mapped|staged dax|msync SEED IMAGES");
	header.crc = header_compute_crc(&header);
	memcpy(cache, &header, sizeof(header));
	memcpy(medium.bytes, cache, FILE_SIZE);

	staged = strcmp(argv[1], "staged") == 0;
	ring.writer = staged ? &staged_writer : &mapped_writer;
	ring.store = strcmp(argv[2], "msync") == 0 ? STORE_MSYNC : STORE_DAX;
	ring.host = &host;
	ring.base = cache;
	ring.data = cache + RING_DATA_OFFSET;
	ring.size = DATA_SIZE;
	pg_prng_seed(&prng, strtoull(argv[3], NULL, 10));
	images = images_left = strtol(argv[4], NULL, 10);
	while (images_left > 0)
		run_stream();
	printf("%ld images, %ld with WAL, %u streams\n", images - images_left, images_with_wal,
		   timeline);
	return 0;
}
