/*
 * Crash the real ring code where only flushed and fenced cache lines are sure
 * to survive.  This file stands in for libpmem, and for the server's processes
 * with coroutines that a seeded scheduler switches at every flush and fence.
 *
 * Usage: simulator mapped|staged pmem|block SEED IMAGES
 */
#include "postgres.h"

#include <libpmem.h>
#include <ucontext.h>

#include "common/pg_prng.h"
#include "ring/header.h"
#include "ring/layout.h"
#include "ring/mapped.h"
#include "ring/staged.h"

#define LINE 64
#define DATA_SIZE 2048
#define FILE_SIZE (RING_DATA_OFFSET + DATA_SIZE)
#define LINES (FILE_SIZE / LINE)
#define COMMITTERS 4
#define PROCESSES (COMMITTERS + 1)
#define STACK_SIZE ((size_t) 256 * 1024)

/* Copies of lines, each with the time at which it was taken, or 0. */
typedef struct Lines
{
	char bytes[FILE_SIZE];
	uint64 time[LINES];
} Lines;

typedef struct Process
{
	ucontext_t context;
	Lines flushed;			 /* and not yet fenced */
	XLogRecPtr inserting_at; /* or 0 */
	bool done;
} Process;

static char cache[FILE_SIZE] pg_attribute_aligned(4096);
static Lines medium;
static uint64 now;
static pg_prng_state prng;
static long images_left;
static long images_with_wal;

static Process processes[PROCESSES];
static Process *current = &processes[0];
static ucontext_t scheduler;
static bool scheduling;

/* The server around the ring. */
static RingPositions positions;
static Ring ring = {.base = cache,
					.data = cache + RING_DATA_OFFSET,
					.size = DATA_SIZE,
					.positions = &positions};
static bool staged;
static bool marker;
static bool copy_lock;
static TimeLineID timeline;
static XLogRecPtr reserved;
static XLogRecPtr synced;	 /* in pg_wal */
static XLogRecPtr published; /* core's Flush pointer */
static XLogRecPtr acknowledged;

static uint32
pick(uint32 count)
{
	return pg_prng_uint64_range(&prng, 0, count - 1);
}

static char
wal_byte(XLogRecPtr lsn)
{
	return (char) (((lsn + ((uint64) timeline << 40)) * UINT64CONST(0x9E3779B97F4A7C15)) >> 56);
}

static void
require(bool condition, const char *what)
{
	if (condition)
		return;
	printf("violated: %s\n", what);
	exit(1);
}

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

	require(header.crc == ring_header_crc(&header), "the header is whole");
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

/* Anything can happen here: an eviction, a crash, another process's turn. */
static void
step(void)
{
	if (pick(4) == 0)
		copy_line(&medium, cache, pick(LINES), ++now);
	if (pick(4) == 0 || !scheduling)
		check_crash_image();
	if (scheduling)
		swapcontext(&current->context, &scheduler);
}

void
pmem_flush(const void *addr, size_t len)
{
	size_t offset = (const char *) addr - cache;

	require(offset + len <= FILE_SIZE, "flushes stay within the file");
	step();
	for (size_t line = offset / LINE; line * LINE < offset + len; line++)
		copy_line(&current->flushed, cache, line, ++now);
	step();
}

void
pmem_drain(void)
{
	step();
	for (size_t line = 0; line < LINES; line++)
		if (current->flushed.time[line] > medium.time[line])
			copy_line(&medium, current->flushed.bytes, line, current->flushed.time[line]);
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

static XLogRecPtr
finished_upto(void)
{
	XLogRecPtr upto = reserved;

	for (int i = 0; i < COMMITTERS; i++)
		if (processes[i].inserting_at != 0)
			upto = Min(upto, processes[i].inserting_at);
	return upto;
}

/* What XLogWrite does. */
static void
drain(XLogRecPtr upto)
{
	synced = Max(synced, upto);
	step();
	ring.writer->drained(&ring, upto);
	published = Max(published, upto);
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

static XLogRecPtr
await(XLogRecPtr upto)
{
	while (finished_upto() < upto)
		step();
	return finished_upto();
}

static XLogRecPtr
get_reserved(void)
{
	return reserved;
}

static bool
read_buffers(char *buf, XLogRecPtr lsn, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buf[i] = wal_byte(lsn + i);
	return true;
}

static bool
is_active(void)
{
	return true;
}

static bool
lock(bool insist)
{
	bool waited = copy_lock;

	while (copy_lock)
		step();
	return copy_lock = insist || !waited;
}

static void
unlock(void)
{
	copy_lock = false;
}

static const RingHost host = {await, get_reserved, read_buffers, is_active, lock, unlock, step};

static void
committer(void)
{
	for (uint32 left = pick(30); left > 0; left--)
	{
		XLogRecPtr upto = insert();
		uint64 bytes = 0;

		if (pick(3) == 0)
			continue; /* not a commit record */
		if (ring.writer->commit(&ring, upto, &bytes) != RING_PERSISTED)
			drain(await(upto));
		acknowledged = Max(acknowledged, upto);
	}
	current->done = true;
}

static bool
committers_done(void)
{
	for (int i = 0; i < COMMITTERS; i++)
		if (!processes[i].done)
			return false;
	return true;
}

static void
wal_writer(void)
{
	while (!committers_done())
		if (pick(30) == 0)
			drain(finished_upto());
		else
			step();
	current->done = true;
}

static void
spawn(Process *process, char *stack, void (*body)(void))
{
	getcontext(&process->context);
	process->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
	process->context.uc_link = &scheduler;
	process->done = false;
	makecontext(&process->context, body, 0);
}

/* From activation to deactivation.  As on a standby, positions may go back. */
static void
run_stream(void)
{
	static char stacks[PROCESSES][STACK_SIZE];

	reserved = synced = published = acknowledged = (uint64) 8 * (1 + pick(10000));
	ring.writer->reset(&ring, ++timeline, reserved);
	marker = true;
	for (int i = 0; i < 8; i++)
		step();

	for (int i = 0; i < PROCESSES; i++)
		spawn(&processes[i], stacks[i], i < COMMITTERS ? committer : wal_writer);
	scheduling = true;
	while (!processes[COMMITTERS].done)
	{
		/* In bursts, so that a process can stall for long. */
		current = &processes[pick(PROCESSES)];
		for (uint32 burst = 1 + pick(pick(4) == 0 ? 40 : 3); burst > 0 && !current->done; burst--)
			swapcontext(&scheduler, &current->context);
	}
	scheduling = false;
	drain(reserved);
	marker = false;
}

int
main(int argc, char **argv)
{
	RingHeader header = {.magic = RING_MAGIC, .version = RING_VERSION};
	long images;

	require(argc == 5, "usage: simulator mapped|staged pmem|block SEED IMAGES");
	staged = strcmp(argv[1], "staged") == 0;
	ring.writer = staged ? &staged_writer : &mapped_writer;
	ring.store = strcmp(argv[2], "block") == 0 ? STORE_MSYNC : STORE_DAX;
	ring.host = &host;
	pg_prng_seed(&prng, strtoull(argv[3], NULL, 10));
	images = images_left = strtol(argv[4], NULL, 10);

	header.crc = ring_header_crc(&header);
	memcpy(cache, &header, sizeof(header));
	memcpy(medium.bytes, cache, FILE_SIZE);
	while (images_left > 0)
		run_stream();
	printf("%ld images, %ld with WAL, %u streams\n", images - images_left, images_with_wal,
		   timeline);
	return 0;
}
