/*-------------------------------------------------------------------------
 *
 * write.c
 *	  The writer for a ring on a disk: one write a commit, and several in flight.
 *
 * INVARIANT: pg_wal, with the valid frames of this generation laid over it, has every
 * byte before Persist.
 *
 * A frame begins at what was durable when it was issued.  So it needs no other frame in
 * flight, and Persist rises to its end as soon as its own write returns.  A place in the
 * file is reused only when its frame's write has returned, its WAL is drained, and a
 * later frame is complete.
 *
 * A commit joins a frame that will cover it, or else leads the next one.  The leader
 * closes that frame's gate, waits until it may write, takes all finished insertions,
 * writes, and opens the gate.  So most commits sleep just once.
 *
 * If those do not fit, the frame ends at the end of a WAL page, and the commit goes round
 * again.  Recovery and the walsenders accept a record that is cut off only there.
 *
 * Once a write has failed, or while one is stalled, no frame is issued and nobody waits at
 * a gate.  So only a leader can be stuck at the device.
 *
 * The file can be replaced while a leader is stuck.  Its slot is then abandoned: nobody else uses
 * that buffer or gate, and the result of the write is ignored.  A leader takes the file's identity
 * as it issues its frame, so a late write cannot land in a newer file.
 *
 * The host's lock protects all of FrameLog, except that a slot's buffer belongs to its
 * leader, and that renew() has the ring to itself.  Nobody holds it over I/O.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/compat.h"
#include "ring/block/device.h"
#include "ring/block/pace.h"
#include "ring/block/write.h"

#define NO_SLOT (-1)
#define FOR_EVER PG_UINT64_MAX

typedef struct Slot
{
	bool in_flight;
	bool is_abandoned; /* in flight, but to a file that has been replaced */
	bool is_alone;	   /* no other write has been in flight with it */
	uint64 stalled_from;
	Frame frame;
	uint32 first_unit;
	uint32 units;
} Slot;

typedef struct FrameLog
{
	Device device;
	Device next_device; /* formatted, but not adopted yet */
	FrameState state;	/* as last written; all zeros at first */
	uint32 next_unit;
	Slot newest; /* the complete frame that reaches furthest */

	Slot slots[RING_MAX_WRITES]; /* each has a gate and a buffer */
	int in_flight;
	int abandoned;
	int last_slot;
	bool gathering;	   /* the next frame has a leader, in that slot */
	XLogRecPtr wanted; /* the furthest that its commits need */
	uint64 joined;	   /* counts the commits that join a leader */
	Pace pace;

	XLogRecPtr staged_from; /* a standby gathers its next frame in the first buffer */

	/* For each unit of the file, what must be drained before it is overwritten. */
	XLogRecPtr needed_until[RING_MAX_SIZE / FRAME_MIN_UNIT];

	/* With room to align them.  The pages that a small ring does not need are never touched. */
	char buffers[RING_MAX_WRITES * FRAME_MAX_LENGTH + FRAME_MIN_UNIT];
} FrameLog;

static char own_unit[FRAME_MAX_UNIT] pg_attribute_aligned(FRAME_MIN_UNIT);

static const Device *
device_of(const Ring *ring)
{
	return &((FrameLog *) ring->shared)->device;
}

static uint32
unit_count(const Device *device)
{
	return device->header.ring.size / device->header.unit;
}

static size_t
max_frame(const Ring *ring)
{
	return frame_max_length(device_of(ring)->header.ring.size);
}

static Frame *
buffer_of(const Ring *ring, int slot)
{
	char *first = ((FrameLog *) ring->shared)->buffers;

	first += TYPEALIGN(FRAME_MIN_UNIT, first) - (uintptr_t) first;
	return (Frame *) (first + slot * FRAME_MAX_LENGTH);
}

static bool
open_ring(Ring *ring, int fd, const char *path, const RingHeader *header)
{
	return device_format(&((FrameLog *) ring->shared)->next_device, fd, path, header);
}

static void
close_ring(Ring *ring)
{
	/* No file is kept open. */
}

static void
adopt(const Ring *ring)
{
	FrameLog *log = ring->shared;

	ring->host->lock(true);
	for (Slot *slot = log->slots; slot < log->slots + RING_MAX_WRITES; slot++)
	{
		slot->is_abandoned |= slot->in_flight;
		slot->in_flight = false;
	}
	log->abandoned += log->in_flight;
	log->in_flight = 0;
	log->device = log->next_device;
	log->state = (FrameState){0};
	log->pace = (Pace){0};
	pg_atomic_write_u64(&ring->health->stalled_from, 0);
	pg_atomic_write_u32(&ring->health->error, 0);
	ring->host->unlock();
}

/*
 * Write the state over its older copy.  The sequence number rises only after the write, so if this
 * process is cancelled halfway, the next write goes to the same copy and spares the good one.
 */
static bool
write_state(FrameLog *log)
{
	const uint32 unit = log->device.header.unit;
	FrameState state = log->state;

	state.magic = FRAME_STATE_MAGIC;
	state.sequence++;
	state.crc = frame_state_crc(&state);
	memset(own_unit, 0, unit);
	memcpy(own_unit, &state, sizeof(state));
	if (!device_write(&log->device, own_unit, unit, FRAME_STATE_OFFSET(state.sequence % 2)))
		return false;
	log->state.sequence = state.sequence;
	return true;
}

/* For a change that damage to one copy must not undo. */
static bool
write_both_states(FrameLog *log)
{
	for (int copy = 0; copy < 2; copy++)
		if (!write_state(log))
			return false;
	return true;
}

/* Where a frame that is to reach "upto" would end, if it were issued now. */
static XLogRecPtr
frame_end(const Ring *ring, XLogRecPtr upto)
{
	XLogRecPtr limit = ring_durable_upto(ring) + max_frame(ring) - sizeof(Frame);

	return upto <= limit ? upto : limit - limit % XLOG_BLCKSZ;
}

/* Describe a frame from what is durable up to "upto", and find it a place.  Under the lock. */
static RingOutcome
plan_frame(const Ring *ring, XLogRecPtr upto, Slot *plan)
{
	const FrameLog *log = ring->shared;
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	XLogRecPtr from = Min(ring_durable_upto(ring), upto);
	uint64 length = frame_length(log->device.header.unit, from, upto);

	if (length > max_frame(ring))
		return RING_DECLINED;
	plan->frame = (Frame){.generation = log->state.generation,
						  .from = from,
						  .to = upto,
						  .drained = drained,
						  .timeline = log->state.timeline};
	plan->units = length / log->device.header.unit;
	plan->first_unit = log->next_unit + plan->units <= unit_count(&log->device) ? log->next_unit :
																				  0;
	for (uint32 i = 0; i < plan->units; i++)
		if (log->needed_until[plan->first_unit + i] > drained)
			return RING_FULL;
	return RING_PERSISTED;
}

static void
keep_until(FrameLog *log, const Slot *slot, XLogRecPtr drained)
{
	for (uint32 i = 0; i < slot->units; i++)
		log->needed_until[slot->first_unit + i] = drained;
}

/* Under the lock.  A stalled write must not land on a newer frame. */
static void
issue(const Ring *ring, Slot *slot)
{
	FrameLog *log = ring->shared;

	keep_until(log, slot, FOR_EVER);
	log->next_unit = slot->first_unit + slot->units;
	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		log->slots[i].is_alone = false;
	slot->is_alone = log->in_flight++ == 0;
	slot->in_flight = true;
	slot->stalled_from = ring->host->now() + RING_PATIENCE;
	if (slot->is_alone)
		pg_atomic_write_u64(&ring->health->stalled_from, slot->stalled_from);
}

/* Write a slot's frame from a buffer that has its WAL.  Returns false with errno set. */
static bool
write_frame(const Device *device, const Slot *slot, Frame *frame)
{
	size_t length = (size_t) slot->units * device->header.unit;
	size_t used = sizeof(Frame) + (slot->frame.to - slot->frame.from);

	*frame = slot->frame;
	frame->wal_crc = frame_wal_crc(frame);
	frame->crc = frame_crc(frame, device->header.seed);
	memset((char *) frame + used, 0, length - used);
	return device_write(device, (char *) frame, length,
						FRAME_DATA_OFFSET + (off_t) slot->first_unit * device->header.unit);
}

/* A write has returned.  A stall lasts until all have.  Under the lock. */
static void
watch_oldest(const Ring *ring)
{
	const FrameLog *log = ring->shared;
	uint64 first = log->in_flight > 0 ? FOR_EVER : 0;

	if (log->in_flight > 0 && ring_is_stalled(ring))
		return;
	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight)
			first = Min(first, log->slots[i].stalled_from);
	pg_atomic_write_u64(&ring->health->stalled_from, first);
}

/* May a frame count?  Under the lock. */
static bool
is_usable(const Ring *ring)
{
	return ring->host->is_active() && ring_error(ring) == 0;
}

/* RING_PERSISTED, unless a commit should stay away from the ring.  Under the lock. */
static RingOutcome
admit(const Ring *ring)
{
	const FrameLog *log = ring->shared;

	if (!is_usable(ring))
		return RING_DECLINED;
	return ring_is_stalled(ring) || log->abandoned == RING_MAX_WRITES ? RING_STALLED :
																		RING_PERSISTED;
}

/*
 * The slot's write has returned, perhaps with an "error", or was never made.  It counts for
 * nothing if the ring has been given up meanwhile.  Returns the gain.  Under the lock.
 */
static uint64
retire(const Ring *ring, Slot *slot, bool written, int error)
{
	FrameLog *log = ring->shared;
	XLogRecPtr before = ring_durable_upto(ring);
	uint64 gain = 0;

	if (slot->is_abandoned)
	{
		slot->is_abandoned = false;
		log->abandoned--;
		return 0;
	}

	/* A process that has run out of file descriptors has not touched the device. */
	if (error != 0 && error != EMFILE && error != ENFILE)
		ring_note_error(ring, error);
	slot->in_flight = false;
	log->in_flight--;
	if (!written || !is_usable(ring))
		keep_until(log, slot, InvalidXLogRecPtr);
	else if (slot->frame.to < log->newest.frame.to)
		keep_until(log, slot, slot->frame.to);
	else
	{
		keep_until(log, &log->newest, log->newest.frame.to);
		log->newest = *slot;
		pg_atomic_monotonic_advance_u64(&ring->positions->persisted, slot->frame.to);
		gain = slot->frame.to - Min(before, slot->frame.to);
	}

	/* Last: whoever sees that none is in flight may renew the ring, without the lock. */
	pg_memory_barrier();
	watch_oldest(ring);
	return gain;
}

/* The write in flight that ends first among those that reach "upto".  Under the lock. */
static int
slot_reaching(const FrameLog *log, XLogRecPtr upto)
{
	int found = NO_SLOT;

	for (int i = 0; i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight && log->slots[i].frame.to >= upto &&
			(found == NO_SLOT || log->slots[i].frame.to < log->slots[found].frame.to))
			found = i;
	return found;
}

/* Let go of the lock for a while, or until the oldest write in flight has returned. */
static void
wait_for_oldest(const Ring *ring)
{
	int oldest = slot_reaching(ring->shared, InvalidXLogRecPtr);

	ring->host->unlock();
	ring->host->wait_at_gate(oldest);
	ring->host->lock(true);
}

static int
max_writes(const Ring *ring)
{
	int limit = ring->host->max_writes();

	if (!device_of(ring)->is_direct)
		return 1;
	return limit > 0 ? limit : RING_DEFAULT_WRITES;
}

/* A frame repeats the WAL of those in flight, which for large ones takes longer than waiting. */
static bool
must_wait(const Ring *ring)
{
	const FrameLog *log = ring->shared;

	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight &&
			!pace_may_repeat(&log->pace, log->slots[i].frame.to - log->slots[i].frame.from))
			return true;
	return log->in_flight >= max_writes(ring);
}

/* Let others run for as long as that brings commits.  Lets go of the lock meanwhile. */
static void
gather(const Ring *ring)
{
	const RingHost *host = ring->host;
	FrameLog *log = ring->shared;

	while (pace_should_yield(&log->pace) &&
		   log->wanted < ring_durable_upto(ring) + max_frame(ring) / 4)
	{
		uint64 before = log->joined;
		uint64 began = host->now();

		host->unlock();
		host->yield();
		host->lock(true);
		pace_note_yield(&log->pace, host->now() - began, log->joined - before);
		if (log->joined == before)
			break;
	}
}

/* Write a planned frame, unless its WAL cannot be read.  Lets go of the lock meanwhile. */
static RingOutcome
send_frame(const Ring *ring, int number, uint64 *bytes)
{
	const RingHost *host = ring->host;
	FrameLog *log = ring->shared;
	Slot *slot = &log->slots[number];
	Frame *buffer = buffer_of(ring, number);
	uint64 count = slot->frame.to - slot->frame.from;
	const Device device = log->device;
	uint64 time;
	bool is_read;
	bool was_abandoned;
	bool written;
	int error;

	issue(ring, slot);
	host->unlock();
	is_read = host->read((char *) (buffer + 1), slot->frame.from, count);
	host->begin_persist();
	time = host->now();
	written = is_read && write_frame(&device, slot, buffer);
	error = is_read && !written ? errno : 0;
	time = host->now() - time;
	host->lock(true);
	pace_note_write(&log->pace);
	if (written && slot->is_alone)
		pace_measure(&log->pace.speed, time, count);
	was_abandoned = slot->is_abandoned;
	*bytes += retire(ring, slot, written, error);
	if (was_abandoned)
		return RING_STALLED;
	return ring_durable_upto(ring) == slot->frame.from ? RING_DECLINED : RING_PERSISTED;
}

/* Gather and write the next frame.  Called with the lock, and returns without it. */
static RingOutcome
lead(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	const RingHost *host = ring->host;
	FrameLog *log = ring->shared;
	RingOutcome outcome;
	const Frame *frame;
	int number;

	/* In turn, so that whoever is late at a gate does not find it closed again. */
	do
		number = log->last_slot = (log->last_slot + 1) % RING_MAX_WRITES;
	while (log->slots[number].in_flight || log->slots[number].is_abandoned);
	frame = &log->slots[number].frame;
	log->gathering = true;
	host->close_gate(number);
	while (must_wait(ring) && admit(ring) == RING_PERSISTED)
		wait_for_oldest(ring);
	gather(ring);

	/* Without the lock: an inserter can be waiting for a drain. */
	upto = Max(upto, log->wanted);
	host->unlock();
	upto = host->await(upto);
	host->lock(true);
	log->gathering = false;
	outcome = admit(ring);
	if (outcome == RING_PERSISTED)
		outcome = plan_frame(ring, frame_end(ring, upto), &log->slots[number]);
	if (outcome == RING_PERSISTED && frame->from < frame->to)
		outcome = send_frame(ring, number, bytes);
	host->unlock();
	host->open_gate(number);
	return outcome;
}

/* Lead a frame toward "upto", or wait for a while for another's. */
static RingOutcome
take_turn(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	const RingHost *host = ring->host;
	FrameLog *log = ring->shared;
	RingOutcome outcome;
	int number;

	host->lock(true);
	outcome = admit(ring);
	if (outcome == RING_PERSISTED && frame_end(ring, upto) < upto &&
		!pace_takes_bulk(&log->pace, host->drain_speed()))
		outcome = RING_DECLINED;
	if (outcome != RING_PERSISTED || ring_durable_upto(ring) >= upto)
	{
		host->unlock();
		return outcome;
	}
	if (log->in_flight > 0 || log->gathering)
		pace_note_company(&log->pace);
	number = slot_reaching(log, frame_end(ring, upto));
	if (number == NO_SLOT && log->gathering)
	{
		log->wanted = Max(log->wanted, upto);
		log->joined++;
		number = log->last_slot;
	}
	else if (number == NO_SLOT && log->in_flight + log->abandoned < RING_MAX_WRITES)
		return lead(ring, upto, bytes);
	else if (number == NO_SLOT)
		number = slot_reaching(log, InvalidXLogRecPtr);
	host->unlock();
	host->wait_at_gate(number);
	return RING_PERSISTED;
}

static RingOutcome
commit(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	while (ring_durable_upto(ring) < upto)
	{
		RingOutcome outcome = take_turn(ring, upto, bytes);

		if (outcome != RING_PERSISTED)
			return outcome;
	}

	/* If a drain has covered it, core may not have published that yet. */
	pg_atomic_monotonic_advance_u64(&ring->positions->persisted, upto);
	return RING_PERSISTED;
}

static bool
has_room(const Ring *ring, XLogRecPtr upto)
{
	Slot plan;
	bool found;

	ring->host->lock(true);
	found = plan_frame(ring, upto, &plan) == RING_PERSISTED;
	ring->host->unlock();
	return found;
}

static void
stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count)
{
	FrameLog *log = ring->shared;

	if (lsn <= ring_durable_upto(ring))
		log->staged_from = lsn;
	Assert(sizeof(Frame) + (lsn + count - log->staged_from) <= FRAME_MAX_LENGTH);
	memcpy((char *) (buffer_of(ring, 0) + 1) + (lsn - log->staged_from), src, count);
}

/* Nobody else writes frames, so the room that was there still is. */
static uint64
persist(const Ring *ring, XLogRecPtr upto)
{
	FrameLog *log = ring->shared;
	Slot *slot = &log->slots[0];
	const Device device = log->device;
	int error;

	if (plan_frame(ring, upto, slot) != RING_PERSISTED || slot->frame.from != log->staged_from)
		elog(PANIC, "the staged WAL does not fit the next frame");
	issue(ring, slot);
	ring->host->unlock();
	error = write_frame(&device, slot, buffer_of(ring, 0)) ? 0 : errno;
	ring->host->lock(true);
	return retire(ring, slot, error == 0, error);
}

/*
 * An unsealed ring without a frame is a damaged one.  So the old generation is sealed before
 * its frames are overwritten, and the new one has an empty frame before it has a state.
 * A leader of the last generation may still be gathering, but touches none of this.
 */
static bool
renew(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	FrameLog *log = ring->shared;
	uint64 time;

	log->state.sealed = true;
	if (log->state.generation > 0 && !write_both_states(log))
		return false;
	log->state = (FrameState){.sequence = log->state.sequence,
							  .generation = log->state.generation + 1,
							  .start = lsn,
							  .timeline = timeline};
	log->newest = (Slot){.frame = {.generation = log->state.generation,
								   .from = lsn,
								   .to = lsn,
								   .drained = lsn,
								   .timeline = timeline},
						 .units = 1};
	log->next_unit = 1;
	memset(log->needed_until, 0, unit_count(&log->device) * sizeof(XLogRecPtr));
	keep_until(log, &log->newest, FOR_EVER);
	time = ring->host->now();
	if (!write_frame(&log->device, &log->newest, (Frame *) own_unit))
		return false;
	pace_measure(&log->pace.speed, ring->host->now() - time, 0);
	return write_both_states(log);
}

static bool
record_start(const Ring *ring, XLogRecPtr lsn)
{
	FrameLog *log = ring->shared;

	log->state.start = Max(log->state.start, lsn);
	return write_state(log);
}

static void
reset(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	FrameLog *log = ring->shared;

	ring->host->lock(true);
	log->wanted = InvalidXLogRecPtr;
	log->staged_from = lsn;
	pg_atomic_write_u64(&ring->positions->persisted, lsn);
	pg_atomic_write_u64(&ring->positions->drained, lsn);
	ring->host->unlock();
}

static void
drained(const Ring *ring, XLogRecPtr upto)
{
	pg_atomic_monotonic_advance_u64(&ring->positions->drained, upto);
}

/* The newest frame is not overwritten until a later one is complete. */
static XLogRecPtr
written_upto(const Ring *ring)
{
	const FrameLog *log = ring->shared;
	XLogRecPtr upto;

	ring->host->lock(true);
	upto = log->newest.frame.to;
	ring->host->unlock();
	return upto;
}

/*
 * All but the places that are free in a row from the next on.  Needs no lock, as it is only
 * shown.
 */
static uint64
used(const Ring *ring)
{
	const volatile FrameLog *log = ring->shared;
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	uint32 units = unit_count(device_of(ring));
	uint32 next = log->next_unit;
	uint32 free = 0;

	while (free < units && log->needed_until[(next + free) % units] <= drained)
		free++;
	return (uint64) (units - free) * device_of(ring)->header.unit;
}

static bool
is_intact(const Ring *ring, const RingHeader *made)
{
	const FrameState *state = (FrameState *) own_unit;
	const FrameLog *log = ring->shared;

	if (!device_read(&log->device, own_unit, 0) ||
		memcmp(own_unit, &log->device.header, sizeof(log->device.header)) != 0)
		return false;
	for (int copy = 0; copy < 2 && ring->host->is_active(); copy++)
		if (device_read(&log->device, own_unit, FRAME_STATE_OFFSET(copy)) &&
			frame_state_is_valid(state) && state->generation == log->state.generation &&
			!state->sealed)
			return true;
	return !ring->host->is_active();
}

const RingWriter framed_writer = {
	.mode = "staged",
	.format = RING_FORMAT_FRAMES,
	.shared_size = sizeof(FrameLog),
	.open = open_ring,
	.close = close_ring,
	.adopt = adopt,
	.renew = renew,
	.record_start = record_start,
	.reset = reset,
	.commit = commit,
	.has_room = has_room,
	.stage = stage,
	.persist = persist,
	.drained = drained,
	.written = written_upto,
	.used = used,
	.is_intact = is_intact,
};
