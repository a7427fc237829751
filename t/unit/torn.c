/*
 * Crash the real frame writer on a simulated disk that tears and reorders writes,
 * and read each image with the real reader.  This file stands in for the system
 * calls that reach the disk.  A write is sure to survive only once it has returned
 * on a file with O_DSYNC, or has been synced.  Of any other, each sector is old,
 * new or garbage.
 *
 * Usage: torn DIRECTORY SEED IMAGES
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "model.h"
#include "ring/block/layout.h"
#include "ring/writer.h"
#include "ring/contents.h"
#include "ring/create.h"

#define SECTOR 512
#define FILE_SIZE (FRAME_DATA_OFFSET + RING_MIN_SIZE)
#define MAX_UNSURE 1024
#define RECORD_END(lsn) record_ends[(lsn) / 8 % lengthof(record_ends)]

typedef struct Write
{
	char *bytes;
	off_t offset;
	size_t count;
	bool has_returned;
} Write;

static char disk[FILE_SIZE];
static char image[FILE_SIZE]; /* equal to "disk", but during a check */
static Write *unsure[MAX_UNSURE];
static int unsure_count;
static RingFile made;
static bool is_made;

static bool gates[RING_MAX_WRITES];
static int limit;
static uint32 laziness; /* of the WAL writer */
static const Process *lock_holder;
static RingHealth health;
static bool errand_is_out;
static bool spent;
static XLogRecPtr reached; /* in the marker */
static XLogRecPtr redo;	   /* of the checkpoint in pg_control */

static XLogRecPtr record_ends[1 << 20];

static long images;
static long with_wal;
static long with_several_writes;
static long laps;
static long stalls;
static long failures;
static long between_frames;

static void
tear(const Write *write)
{
	uint32 odds = pick(5);

	for (size_t at = 0; at < write->count; at += SECTOR)
		if (pick(4) < odds)
			memcpy(image + write->offset + at, write->bytes + at, Min(SECTOR, write->count - at));
		else if (pick(50) == 0)
			memset(image + write->offset + at, (int) pick(256), SECTOR);
}

static void
check_wal(RingFile *file)
{
	static char wal[RING_MIN_SIZE];
	XLogRecPtr reach = synced;
	XLogRecPtr from = InvalidXLogRecPtr;
	XLogRecPtr to;

	for (; contents_next_range(file, &from, &to); from = to)
	{
		require(to <= reserved && contents_overlay(file, from, wal, to - from), "pieces are read");
		for (XLogRecPtr lsn = from; lsn < to; lsn++)
			require(wal[lsn - from] == wal_byte(lsn), "no bad byte is applied");
		if (from <= reach)
			reach = Max(reach, to);
	}
	require(reach >= file->end, "pg_wal and the frames reach the end, so the start is not refused");
	require(reach >= acknowledged, "no acknowledged commit is lost");
	require(file->end <= synced || file->end % XLOG_BLCKSZ == 0 ||
				RECORD_END(file->end) == file->end,
			"the ring ends inside a record only at the end of a page");
	between_frames += file->end > synced && RECORD_END(file->end) != file->end;
	with_wal += reach > synced;
}

static void
check_crash_image(void)
{
	RingFile file;

	for (int i = 0, first = (int) pick(MAX_UNSURE); i < unsure_count; i++)
		tear(unsure[(first + i) % unsure_count]);
	ringfile_open(&file, made.path);
	contents_lock_and_read(&file, false);
	if (marker)
	{
		require(file.condition == RING_OK, file.problem);
		require(file.header.timeline == timeline, "a marker's ring has the timeline");
		require(file.start <= synced, "every byte below start is in pg_wal");
		require(!contents_is_old_copy(&file, reached, redo, redo),
				"the ring is not taken for an old copy");
		check_wal(&file);
	}
	else
		require(spent || contents_is_empty(&file), "a ring without a marker is empty or spent");
	ringfile_close(&file);

	for (int i = 0; i < unsure_count; i++)
		memcpy(image + unsure[i]->offset, disk + unsure[i]->offset,
			   TYPEALIGN(SECTOR, unsure[i]->count));
	images++;
	with_several_writes += unsure_count > 1;
}

static void
disturb(void)
{
	if (is_made && pick(!scheduling ? 4 : unsure_count > 1 ? 40 : 900) == 0)
		check_crash_image();
}

static void
make_sure(Write *write)
{
	int i = 0;

	memcpy(disk + write->offset, write->bytes, write->count);
	memcpy(image + write->offset, write->bytes, write->count);
	while (unsure[i] != write)
		i++;
	unsure_count--;
	memmove(&unsure[i], &unsure[i + 1], (unsure_count - i) * sizeof(Write *));
	free(write->bytes);
	free(write);
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	Write *write = malloc(sizeof(Write));
	static off_t last_offset;

	require(!copy_lock || lock_holder != current, "nobody writes with the lock held");
	require(offset + n <= FILE_SIZE && unsure_count < MAX_UNSURE, "writes stay within the file");
	require(offset % FRAME_MIN_UNIT == 0 && n % FRAME_MIN_UNIT == 0, "no write shares a sector");
	for (int i = 0; i < unsure_count; i++)
		require(unsure[i]->has_returned || offset + (off_t) n <= unsure[i]->offset ||
					unsure[i]->offset + (off_t) unsure[i]->count <= offset,
				"no write goes where a stalled one may still land");
	laps += offset == FRAME_DATA_OFFSET &&
			last_offset > FILE_SIZE - (off_t) frame_max_length(ring.size) && active;
	last_offset = offset;
	*write = (Write){memcpy(malloc(n), buf, n), offset, n, false};
	unsure[unsure_count++] = write;

	/* Now and then a write stalls while the others lap the ring. */
	for (uint32 steps = scheduling && pick(300) == 0 ? 3000 : 1 + pick(12); steps > 0; steps--)
		step();
	require(memcmp(write->bytes, buf, n) == 0, "a buffer is left alone while it is written");
	write->has_returned = true;
	if (scheduling && !errand_is_out && pick(3000) == 0)
	{
		/* What it leaves on the disk is anyone's guess. */
		tear(write);
		memcpy(write->bytes, image + offset, n);
		make_sure(write);
		failures++;
		errno = EIO;
		return -1;
	}
	if (fcntl(fd, F_GETFL) & O_DSYNC)
		make_sure(write);
	return (ssize_t) n;
}

int
fsync(int fd)
{
	while (unsure_count > 0 && unsure[0]->has_returned)
		make_sure(unsure[0]);
	return 0;
}

ssize_t
pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	memcpy(buf, image + offset, nbytes);
	return (ssize_t) nbytes;
}

/* The reader runs beside the writer, which holds the real lock. */
int flock(int fd, int operation);

int
flock(int fd, int operation)
{
	return 0;
}

static XLogRecPtr
insert(void)
{
	XLogRecPtr upto = reserved + (uint64) 8 * (1 + pick(pick(10) > 0 ? 200 :
														pick(10) > 0 ? 3000 :
																	   60000));

	current->inserting_at = reserved;
	reserved = RECORD_END(upto) = upto;
	for (uint32 steps = pick(10); steps > 0; steps--)
		step();
	current->inserting_at = 0;
	return upto;
}

static void
close_gate(int gate)
{
	while (gates[gate])
		step();
	gates[gate] = true;
}

static void
open_gate(int gate)
{
	step();
	gates[gate] = false;
}

static void
wait_at_gate(int gate)
{
	uint32 patience = 1 + pick(400);

	do
		step();
	while (gates[gate] && --patience > 0);
	stalls += ring_is_stalled(&ring);
}

static bool
take_lock(bool insist)
{
	bool taken;

	step();
	taken = lock(insist);
	lock_holder = current;
	return taken;
}

static bool
read_or_miss(char *buf, XLogRecPtr lsn, size_t count)
{
	step();
	return !(lsn < published && pick(4) == 0) && read_buffers(buf, lsn, count);
}

static int
max_writes(void)
{
	return limit;
}

/* Not known, or far faster than the ring. */
static DeviceSpeed
drain_speed(void)
{
	return (DeviceSpeed){.bulk = pick(8) == 0 ? 1e-9 : 0};
}

static uint64
now(void)
{
	static uint64 time;

	return time += pick(pick(300) == 0 ? 2 * RING_STALL_TIMEOUT_NS : 100000);
}

static const RingHost host = {.await = await,
							  .read = read_or_miss,
							  .is_active = is_active,
							  .lock = take_lock,
							  .unlock = unlock,
							  .begin_persist = step,
							  .close_gate = close_gate,
							  .open_gate = open_gate,
							  .wait_at_gate = wait_at_gate,
							  .max_writes = max_writes,
							  .drain_speed = drain_speed,
							  .now = now,
							  .yield = step};

static void
begin_errand(void)
{
	while (errand_is_out)
		step();
	errand_is_out = true;
}

/* The ring's device may not answer in time. */
static void
checkpoint(void)
{
	XLogRecPtr began = reserved;
	XLogRecPtr lsn;

	drain(await(insert()));
	redo = began;
	lsn = published;
	if (!active || pick(3) == 0)
		return;
	begin_errand();
	if (ring_error(&ring) == 0)
	{
		require(ring.writer->record_start(&ring, lsn), "the start is recorded");
		if (active)
			reached = Max(reached, lsn);
	}
	errand_is_out = false;
}

static void
wal_writer(void)
{
	while (committers_left > 0)
		if (pick(laziness) == 0)
			drain(finished_upto());
		else if (pick(3000) == 0)
			checkpoint();
		else
			step();
	current->done = true;
}

static void
set_active(bool value)
{
	take_lock(true);
	active = value;
	unlock();
}

/* A failed device is for good, so this stands for the next server's ring too. */
static void
activate(void)
{
	XLogRecPtr lsn = published;

	while (pg_atomic_read_u64(&health.stall_deadline) != 0)
		step();
	begin_errand();
	require(unsure_count == 0, "no write outlives its generation");
	pg_atomic_write_u32(&health.error, 0);
	do
	{
		require(ring.writer->renew(&ring, timeline, lsn), "the ring is renewed");
		spent = false;
	} while (pick(4) == 0); /* as if the marker could not be made */
	errand_is_out = false;
	take_wal_write_lock();
	ring.writer->reset(&ring, timeline, published);
	wal_write_lock = false;
	reached = lsn;
	marker = true;
	set_active(true);
}

/* It waits for no write. */
static void
deactivate(void)
{
	set_active(false);
	drain(await(reserved));
	spent = true;
	marker = false;
	step();
}

/* The ring is switched off and on under load. */
static void
switcher(void)
{
	while (committers_left > 0)
		if (pick(ring_error(&ring) != 0 ? 100 : 20000) == 0)
		{
			deactivate();
			activate();
		}
		else
			step();
	current->done = true;
}

/* As on a standby, positions may go back. */
static void
run_generation(void)
{
	reserved = synced = published = acknowledged = (uint64) 8 * (2 + pick(100000));
	redo = reserved - 8;
	timeline++;
	activate();
	for (uint32 rounds = pick(24); rounds > 0; rounds--)
	{
		limit = pick(2) ? RING_MAX_WRITES : (int) pick(5);
		laziness = pick(2) ? 300 : 100000;
		most_records = pick(8) == 0 ? 300 : 30;
		run(MAX_COMMITTERS, (void (*[])(void)){wal_writer, switcher}, 2);
	}
	deactivate();
}

int
main(int argc, char **argv)
{
	RingHeader header = {.nonce = 1,
						 .size = RING_MIN_SIZE,
						 .page_size = XLOG_BLCKSZ,
						 .segment_size = RING_MIN_SIZE};

	require(argc == 4, "usage: torn DIRECTORY SEED IMAGES");
	pg_prng_seed(&prng, strtoull(argv[2], NULL, 10));
	ring.writer = &block_writer;
	ring.host = &host;
	ring.health = &health;
	ring.size = header.size;
	ring.shared = calloc(1, ring.writer->shared_size);
	active = false;
	create_ring_file(&made, argv[1], &header, &ring, false);
	ring.writer->adopt(&ring);
	is_made = true;
	while (images < strtol(argv[3], NULL, 10))
		run_generation();
	printf("%ld images, %ld with WAL, %ld with several writes in flight, %ld laps, %ld waits in a stall, %ld failed writes, %ld between the frames of a commit\n",
		   images, with_wal, with_several_writes, laps, stalls, failures, between_frames);
	return 0;
}
