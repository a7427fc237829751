/*-------------------------------------------------------------------------
 *
 * write.c
 *	  The writer for a ring on a disk (medium "block", format 2).
 *
 * WAL is written in frames.  A frame is a header, with a range of WAL positions and checksums,
 * followed by that WAL and padded to whole units (see layout.h).  One synchronous write of a
 * frame makes its WAL durable.  Frames follow each other through the file, and wrap around.
 *
 * INVARIANT: pg_wal, overlaid with the valid frames of the current generation, has every byte
 * before positions->persisted.
 *
 * Several frames can be in flight at once.  Each begins at the position that was durable when it
 * was issued, so they overlap, and none depends on another in flight.  "persisted" can therefore
 * advance to a frame's end as soon as its own write returns.  A frame's space is reused only when
 * its write has returned.  If commits rely on the frame, its WAL must also be drained, and a later
 * frame complete.
 *
 * Commits are grouped.  If a frame in flight covers a commit, or another process is preparing the
 * next frame, the commit waits for that one.  Otherwise it becomes the leader of the next frame.
 * The leader takes a write slot and closes the slot's gate (see RingHost), at which its
 * followers sleep.  It waits until it may write, copies all finished insertions into the frame,
 * writes it, and opens the gate.  So most commits sleep just once.
 *
 * If the WAL does not fit in one frame, the frame ends at a WAL page boundary, and the commit
 * loops to write another.  Recovery and the walsenders accept a record that is cut off only there.
 * Such a commit goes to pg_wal instead if pace.c expects that to be better.
 *
 * Once a write has failed, or while one is stalled, no new frame is issued, and followers leave
 * when their wait times out.  So of the commits, only a leader can be stuck on the device.  On a
 * standby, the walreceiver writes each frame itself, and can be stuck too.
 *
 * The file can be replaced while a leader is stuck.  Its slot is then abandoned: nobody else uses
 * that buffer or gate, and the result of the write is ignored.  A leader copies the file's
 * identity when it issues its frame, so a late write cannot land in a newer file.
 *
 * Locking: the host's lock protects BlockWriterState, with these exceptions.  A slot's buffer
 * belongs to its leader.  renew() runs when no write is in flight, and takes no lock.  Nor do
 * record_start() and is_intact(), which use only the device and the state, and which the caller
 * serializes.  open_ring() writes only next_device, stage() is called only by the walreceiver, and
 * used() is only for display, so those take no lock either.
 *
 * The lock is never held during I/O.  It is held in close_gate(), which may have to wait for the
 * slot's previous leader to open the gate.  That leader needs no lock to do so.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/compat.h"
#include "ring/block/device.h"
#include "ring/block/pace.h"
#include "ring/writer.h"

#define NO_SLOT (-1)
#define NEVER_REACHED PG_UINT64_MAX

/* One write of a frame.  Each slot also has a gate and a buffer, with the same index. */
typedef struct WriteSlot
{
	bool in_flight;
	bool is_abandoned;	   /* in flight, but to a file that has been replaced */
	bool ran_alone;		   /* no other write has been in flight with it */
	uint64 stall_deadline; /* the time at which this write counts as stalled */
	Frame frame;
	uint32 first_unit; /* where in the file the frame goes */
	uint32 units;
} WriteSlot;

/* The writer's state in shared memory. */
typedef struct BlockWriterState
{
	Device device;
	Device next_device; /* formatted, but not adopted yet */
	FrameState state;	/* as last written; all zeros at first */
	uint32 next_unit;	/* where the next frame goes, if it fits before the file's end */
	WriteSlot newest;	/* the completed frame with the highest end */

	WriteSlot slots[RING_MAX_WRITES]; /* used round-robin */
	int in_flight;
	int abandoned;
	int last_slot;
	bool has_leader;		   /* a leader in last_slot is preparing the next frame */
	XLogRecPtr requested_upto; /* the highest position that a follower has asked for */
	uint64 joined;			   /* counts the commits that join a leader */
	Pace pace;

	XLogRecPtr staged_from; /* start of the WAL that a standby has staged in buffer 0 */

	/* For each unit of the file, how far WAL must be drained before it is overwritten. */
	XLogRecPtr needed_until[RING_MAX_SIZE / FRAME_MIN_UNIT];

	/* The slots' buffers, with room to align them.  A small ring touches only part of each. */
	char buffers[RING_MAX_WRITES * FRAME_MAX_LENGTH + FRAME_MIN_UNIT];
} BlockWriterState;

/* This process's aligned buffer for reading or writing a single unit. */
static char unit_buffer[FRAME_MAX_UNIT] pg_attribute_aligned(FRAME_MIN_UNIT);

static const Device *
ring_device(const Ring *ring)
{
	return &((BlockWriterState *) ring->shared)->device;
}

static uint32
unit_count(const Device *device)
{
	return device->header.ring.size / device->header.unit;
}

static size_t
frame_size_limit(const Ring *ring)
{
	return frame_max_length(ring_device(ring)->header.ring.size);
}

static Frame *
slot_buffer(const Ring *ring, int slot)
{
	char *first = ((BlockWriterState *) ring->shared)->buffers;

	first += TYPEALIGN(FRAME_MIN_UNIT, first) - (uintptr_t) first;
	return (Frame *) (first + slot * FRAME_MAX_LENGTH);
}

/* Format a new file.  It is not used until adopt(). */
static bool
open_ring(Ring *ring, int fd, const char *path, const RingHeader *header)
{
	return device_format(&((BlockWriterState *) ring->shared)->next_device, fd, path, header);
}

static void
close_ring(Ring *ring)
{
	/* No file is kept open. */
}

/* Switch to the newly formatted file, and abandon any writes in flight to the old one. */
static void
adopt(const Ring *ring)
{
	BlockWriterState *log = ring->shared;

	ring->host->lock(true);
	for (WriteSlot *slot = log->slots; slot < log->slots + RING_MAX_WRITES; slot++)
	{
		slot->is_abandoned |= slot->in_flight;
		slot->in_flight = false;
	}
	log->abandoned += log->in_flight;
	log->in_flight = 0;
	log->device = log->next_device;
	log->state = (FrameState){0};
	log->pace = (Pace){0};
	pg_atomic_write_u64(&ring->health->stall_deadline, 0);
	pg_atomic_write_u32(&ring->health->error, 0);
	ring->host->unlock();
}

/*
 * Durably write log->state over its older copy.  Returns false with errno set on failure.
 *
 * The sequence number advances only after the write.  So if this process is cancelled halfway,
 * the next write goes to the same copy, and the good one stays intact.
 */
static bool
write_state(BlockWriterState *log)
{
	const uint32 unit = log->device.header.unit;
	FrameState state = log->state;

	state.magic = FRAME_STATE_MAGIC;
	state.sequence++;
	state.crc = layout_state_crc(&state);
	memset(unit_buffer, 0, unit);
	memcpy(unit_buffer, &state, sizeof(state));
	if (!device_write(&log->device, unit_buffer, unit, FRAME_STATE_OFFSET(state.sequence % 2)))
		return false;
	log->state.sequence = state.sequence;
	return true;
}

/* Write both copies of the state, for a change that must survive damage to either. */
static bool
write_both_states(BlockWriterState *log)
{
	for (int copy = 0; copy < 2; copy++)
		if (!write_state(log))
			return false;
	return true;
}

/*
 * Return where a frame would end if it were issued now: at "upto" if that fits, and otherwise at
 * the last WAL page boundary that does.
 */
static XLogRecPtr
frame_end(const Ring *ring, XLogRecPtr upto)
{
	XLogRecPtr limit = ring_durable_upto(ring) + frame_size_limit(ring) - sizeof(Frame);

	return upto <= limit ? upto : limit - limit % XLOG_BLCKSZ;
}

/*
 * Fill in "plan" for a frame from the durable position to "upto", and choose its place in the
 * file.  Nothing is reserved yet.  Returns RING_PERSISTED if it can be written, RING_DECLINED if
 * it is too long for a frame, or RING_FULL.  The caller holds the lock.
 */
static RingOutcome
plan_frame(const Ring *ring, XLogRecPtr upto, WriteSlot *plan)
{
	const BlockWriterState *log = ring->shared;
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	XLogRecPtr from = Min(ring_durable_upto(ring), upto);
	uint64 length = frame_length(log->device.header.unit, from, upto);

	if (length > frame_size_limit(ring))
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

/* Forbid overwriting the slot's part of the file until WAL is drained up to "drained". */
static void
reserve_space_until(BlockWriterState *log, const WriteSlot *slot, XLogRecPtr drained)
{
	for (uint32 i = 0; i < slot->units; i++)
		log->needed_until[slot->first_unit + i] = drained;
}

/*
 * Mark a planned frame as in flight, and start its stall timer.  Its space is reserved until the
 * write returns, so that a stalled write cannot land on a newer frame.  The caller holds the
 * lock.
 */
static void
begin_write(const Ring *ring, WriteSlot *slot)
{
	BlockWriterState *log = ring->shared;

	reserve_space_until(log, slot, NEVER_REACHED);
	log->next_unit = slot->first_unit + slot->units;
	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		log->slots[i].ran_alone = false;
	slot->ran_alone = log->in_flight++ == 0;
	slot->in_flight = true;
	slot->stall_deadline = ring->host->now() + RING_STALL_TIMEOUT_NS;
	if (slot->ran_alone)
		pg_atomic_write_u64(&ring->health->stall_deadline, slot->stall_deadline);
}

/*
 * Add the header and padding to a buffer that holds the slot's WAL, and write it durably.
 * Returns false with errno set on failure.
 */
static bool
write_frame(const Device *device, const WriteSlot *slot, Frame *frame)
{
	size_t length = (size_t) slot->units * device->header.unit;
	size_t used = sizeof(Frame) + (slot->frame.to - slot->frame.from);

	*frame = slot->frame;
	frame->wal_crc = layout_wal_crc(frame);
	frame->crc = layout_frame_crc(frame, device->header.seed);
	memset((char *) frame + used, 0, length - used);
	return device_write(device, (char *) frame, length,
						FRAME_DATA_OFFSET + (off_t) slot->first_unit * device->header.unit);
}

/*
 * After a write has returned, publish the earliest deadline of those still in flight, or 0 if
 * there are none.  A stall is not cleared until all have returned.  The caller holds the lock.
 */
static void
update_stall_deadline(const Ring *ring)
{
	const BlockWriterState *log = ring->shared;
	uint64 first = log->in_flight > 0 ? NEVER_REACHED : 0;

	if (log->in_flight > 0 && ring_is_stalled(ring))
		return;
	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight)
			first = Min(first, log->slots[i].stall_deadline);
	pg_atomic_write_u64(&ring->health->stall_deadline, first);
}

/* May commits be acknowledged from a frame now?  The caller holds the lock. */
static bool
is_usable(const Ring *ring)
{
	return ring->host->is_active() && ring_error(ring) == 0;
}

/*
 * Return RING_PERSISTED if a commit may use the ring now, and otherwise the reason why not.  The
 * caller holds the lock.
 */
static RingOutcome
check_ring_available(const Ring *ring)
{
	const BlockWriterState *log = ring->shared;

	if (!is_usable(ring))
		return RING_DECLINED;
	return ring_is_stalled(ring) || log->abandoned == RING_MAX_WRITES ? RING_STALLED :
																		RING_PERSISTED;
}

/*
 * Free a slot whose write has returned, or was never attempted.  "error" is the errno of a failed
 * write, or 0.  If the write succeeded, and the ring is still usable, advance "persisted".
 * Returns the number of WAL bytes that became durable.  The caller holds the lock.
 */
static uint64
retire(const Ring *ring, WriteSlot *slot, bool written, int error)
{
	BlockWriterState *log = ring->shared;
	XLogRecPtr before = ring_durable_upto(ring);
	uint64 newly_durable = 0;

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

	/*
	 * Decide when the frame's space can be reused: at once if no commit relies on the frame, and
	 * otherwise once its WAL is drained.  The newest frame is kept even then, so that recovery
	 * always finds one.
	 */
	if (!written || !is_usable(ring))
		reserve_space_until(log, slot, InvalidXLogRecPtr);
	else if (slot->frame.to < log->newest.frame.to)
		reserve_space_until(log, slot, slot->frame.to);
	else
	{
		/* This frame becomes the newest, and stays reserved.  Release the previous one. */
		reserve_space_until(log, &log->newest, log->newest.frame.to);
		log->newest = *slot;
		pg_atomic_monotonic_advance_u64(&ring->positions->persisted, slot->frame.to);
		newly_durable = slot->frame.to - Min(before, slot->frame.to);
	}

	/*
	 * Order the stores above before the store to stall_deadline.  A process that reads 0 there may
	 * call renew(), which takes no lock.
	 */
	pg_memory_barrier();
	update_stall_deadline(ring);
	return newly_durable;
}

/*
 * Of the frames in flight that reach "upto", return the slot of the one with the lowest end, or
 * NO_SLOT.  With InvalidXLogRecPtr, that is the oldest write.  The caller holds the lock.
 */
static int
find_write_covering(const BlockWriterState *log, XLogRecPtr upto)
{
	int found = NO_SLOT;

	for (int i = 0; i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight && log->slots[i].frame.to >= upto &&
			(found == NO_SLOT || log->slots[i].frame.to < log->slots[found].frame.to))
			found = i;
	return found;
}

/* Release the lock, wait for the oldest write in flight or a timeout, and take it again. */
static void
wait_for_oldest_write(const Ring *ring)
{
	int oldest = find_write_covering(ring->shared, InvalidXLogRecPtr);

	ring->host->unlock();
	ring->host->wait_at_gate(oldest);
	ring->host->lock(true);
}

/* Return how many writes may be in flight: only one without direct I/O. */
static int
max_writes(const Ring *ring)
{
	int limit = ring->host->max_writes();

	if (!ring_device(ring)->is_direct)
		return 1;
	return limit > 0 ? limit : RING_DEFAULT_WRITES;
}

/*
 * Should the leader wait before it issues its frame?  Yes if too many writes are in flight, or if
 * one of them is large: the new frame would repeat its WAL, which takes longer than waiting.
 */
static bool
must_wait_for_writes(const Ring *ring)
{
	const BlockWriterState *log = ring->shared;

	for (int i = 0; log->in_flight > 0 && i < RING_MAX_WRITES; i++)
		if (log->slots[i].in_flight &&
			!pace_rewrite_is_cheap(&log->pace, log->slots[i].frame.to - log->slots[i].frame.from))
			return true;
	return log->in_flight >= max_writes(ring);
}

/*
 * Yield the CPU for as long as that makes more commits join our frame, pace.c allows it, and the
 * frame is less than a quarter full.  Releases the lock meanwhile.
 */
static void
yield_for_group_commit(const Ring *ring)
{
	const RingHost *host = ring->host;
	BlockWriterState *log = ring->shared;

	while (pace_should_yield(&log->pace) &&
		   log->requested_upto < ring_durable_upto(ring) + frame_size_limit(ring) / 4)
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

/*
 * Copy the WAL of a planned frame to the slot's buffer, and write it.  Called with the lock,
 * which is released meanwhile.
 *
 * Returns RING_STALLED if the file was replaced during the write, and RING_DECLINED if the
 * durable position is still at the frame's start.  RING_PERSISTED means only that it has
 * advanced.
 */
static RingOutcome
write_planned_frame(const Ring *ring, int slotno, uint64 *bytes)
{
	const RingHost *host = ring->host;
	BlockWriterState *log = ring->shared;
	WriteSlot *slot = &log->slots[slotno];
	Frame *buffer = slot_buffer(ring, slotno);
	uint64 count = slot->frame.to - slot->frame.from;
	const Device device = log->device;
	uint64 time;
	bool is_read;
	bool was_abandoned;
	bool written;
	int error;

	begin_write(ring, slot);
	host->unlock();
	is_read = host->read((char *) (buffer + 1), slot->frame.from, count);
	host->begin_persist();
	time = host->now();
	written = is_read && write_frame(&device, slot, buffer);
	error = is_read && !written ? errno : 0;
	time = host->now() - time;
	host->lock(true);
	pace_note_write(&log->pace);
	if (written && slot->ran_alone)
		pace_measure(&log->pace.speed, time, count);
	was_abandoned = slot->is_abandoned;
	*bytes += retire(ring, slot, written, error);
	if (was_abandoned)
		return RING_STALLED;
	return ring_durable_upto(ring) == slot->frame.from ? RING_DECLINED : RING_PERSISTED;
}

/*
 * As the leader, collect commits for the next frame and write it.  Called with the lock, and
 * returns without it.  The frame may end before "upto".
 */
static RingOutcome
lead_group_write(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	const RingHost *host = ring->host;
	BlockWriterState *log = ring->shared;
	RingOutcome outcome;
	const Frame *frame;
	int slotno;

	/*
	 * Take the slots round-robin, so that a follower that is slow to reach its gate does not find
	 * it closed again for a later frame.
	 */
	do
		slotno = log->last_slot = (log->last_slot + 1) % RING_MAX_WRITES;
	while (log->slots[slotno].in_flight || log->slots[slotno].is_abandoned);
	frame = &log->slots[slotno].frame;
	log->has_leader = true;
	host->close_gate(slotno);
	while (must_wait_for_writes(ring) && check_ring_available(ring) == RING_PERSISTED)
		wait_for_oldest_write(ring);
	yield_for_group_commit(ring);

	/* Wait for insertions without the lock, since an inserter may be waiting for a drain. */
	upto = Max(upto, log->requested_upto);
	host->unlock();
	upto = host->await(upto);
	host->lock(true);
	log->has_leader = false;
	outcome = check_ring_available(ring);
	if (outcome == RING_PERSISTED)
		outcome = plan_frame(ring, frame_end(ring, upto), &log->slots[slotno]);
	if (outcome == RING_PERSISTED && frame->from < frame->to)
		outcome = write_planned_frame(ring, slotno, bytes);
	host->unlock();
	host->open_gate(slotno);
	return outcome;
}

/*
 * Make one step toward "upto": write a frame as its leader, or wait for another's.  Returns
 * RING_PERSISTED if the caller should check the durable position and, if need be, call again.
 * Any other result means that the commit must flush pg_wal.
 */
static RingOutcome
lead_or_wait(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	const RingHost *host = ring->host;
	BlockWriterState *log = ring->shared;
	RingOutcome outcome;
	int slotno;

	host->lock(true);
	outcome = check_ring_available(ring);

	/* WAL that needs more than one frame is bulk WAL, which may be better synced in pg_wal. */
	if (outcome == RING_PERSISTED && frame_end(ring, upto) < upto &&
		!pace_use_ring_for_bulk(&log->pace, host->drain_speed()))
		outcome = RING_DECLINED;
	if (outcome != RING_PERSISTED || ring_durable_upto(ring) >= upto)
	{
		host->unlock();
		return outcome;
	}
	if (log->in_flight > 0 || log->has_leader)
		pace_note_concurrent_commit(&log->pace);

	/*
	 * Wait for a write in flight that covers our next frame's WAL.  If there is none, join the
	 * leader that is preparing a frame, or else become that leader.  If no slot is free for that,
	 * wait for the oldest write.
	 */
	slotno = find_write_covering(log, frame_end(ring, upto));
	if (slotno == NO_SLOT && log->has_leader)
	{
		log->requested_upto = Max(log->requested_upto, upto);
		log->joined++;
		slotno = log->last_slot;
	}
	else if (slotno == NO_SLOT && log->in_flight + log->abandoned < RING_MAX_WRITES)
		return lead_group_write(ring, upto, bytes);
	else if (slotno == NO_SLOT)
		slotno = find_write_covering(log, InvalidXLogRecPtr);
	host->unlock();
	host->wait_at_gate(slotno);
	return RING_PERSISTED;
}

static RingOutcome
commit(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	while (ring_durable_upto(ring) < upto)
	{
		RingOutcome outcome = lead_or_wait(ring, upto, bytes);

		if (outcome != RING_PERSISTED)
			return outcome;
	}

	/*
	 * A drain may have covered this commit before core has published its new flush position.
	 * Advance "persisted", so that the position reported to others includes the commit.
	 */
	pg_atomic_monotonic_advance_u64(&ring->positions->persisted, upto);
	return RING_PERSISTED;
}

static bool
has_room(const Ring *ring, XLogRecPtr upto)
{
	WriteSlot plan;
	bool found;

	ring->host->lock(true);
	found = plan_frame(ring, upto, &plan) == RING_PERSISTED;
	ring->host->unlock();
	return found;
}

/* Append a standby's WAL to buffer 0.  WAL at the durable position begins a new frame. */
static void
stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count)
{
	BlockWriterState *log = ring->shared;

	if (lsn <= ring_durable_upto(ring))
		log->staged_from = lsn;
	Assert(sizeof(Frame) + (lsn + count - log->staged_from) <= FRAME_MAX_LENGTH);
	memcpy((char *) (slot_buffer(ring, 0) + 1) + (lsn - log->staged_from), src, count);
}

/*
 * Write the frame that a standby has staged.  Only the walreceiver writes frames, so the room
 * that has_room() found is still there.
 */
static uint64
persist(const Ring *ring, XLogRecPtr upto)
{
	BlockWriterState *log = ring->shared;
	WriteSlot *slot = &log->slots[0];
	const Device device = log->device;
	int error;

	if (plan_frame(ring, upto, slot) != RING_PERSISTED || slot->frame.from != log->staged_from)
		elog(PANIC, "the staged WAL does not fit the next frame");
	begin_write(ring, slot);
	ring->host->unlock();
	error = write_frame(&device, slot, slot_buffer(ring, 0)) ? 0 : errno;
	ring->host->lock(true);
	return retire(ring, slot, error == 0, error);
}

/*
 * Begin a new generation at "lsn".  Returns false with errno set on failure.
 *
 * Recovery takes a ring that is not sealed and has no valid frame to be damaged.  So the order
 * is: seal the old generation, write an empty frame of the new one, and then write the new state.
 * A leader from the old generation may still be preparing a frame, but touches none of this.
 */
static bool
renew(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	BlockWriterState *log = ring->shared;
	uint64 time;

	log->state.sealed = true;
	if (log->state.generation > 0 && !write_both_states(log))
		return false;
	log->state = (FrameState){.sequence = log->state.sequence,
							  .generation = log->state.generation + 1,
							  .start = lsn,
							  .timeline = timeline};
	log->newest = (WriteSlot){.frame = {.generation = log->state.generation,
										.from = lsn,
										.to = lsn,
										.drained = lsn,
										.timeline = timeline},
							  .units = 1};
	log->next_unit = 1;
	memset(log->needed_until, 0, unit_count(&log->device) * sizeof(XLogRecPtr));
	reserve_space_until(log, &log->newest, NEVER_REACHED);
	time = ring->host->now();
	if (!write_frame(&log->device, &log->newest, (Frame *) unit_buffer))
		return false;
	pace_measure(&log->pace.speed, ring->host->now() - time, 0);
	return write_both_states(log);
}

static bool
record_start(const Ring *ring, XLogRecPtr lsn)
{
	BlockWriterState *log = ring->shared;

	log->state.start = Max(log->state.start, lsn);
	return write_state(log);
}

static void
reset(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	BlockWriterState *log = ring->shared;

	ring->host->lock(true);
	log->requested_upto = InvalidXLogRecPtr;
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

/* Return the end of the newest frame, which is not overwritten until a later one is complete. */
static XLogRecPtr
written_upto(const Ring *ring)
{
	const BlockWriterState *log = ring->shared;
	XLogRecPtr upto;

	ring->host->lock(true);
	upto = log->newest.frame.to;
	ring->host->unlock();
	return upto;
}

/*
 * Return the ring's size, less the run of reusable units where the next frame will go.  This is
 * only for display, so it takes no lock.
 */
static uint64
used(const Ring *ring)
{
	const volatile BlockWriterState *log = ring->shared;
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	uint32 units = unit_count(ring_device(ring));
	uint32 next = log->next_unit;
	uint32 free = 0;

	while (free < units && log->needed_until[(next + free) % units] <= drained)
		free++;
	return (uint64) (units - free) * ring_device(ring)->header.unit;
}

/*
 * Check that the file's header is unchanged.  If the ring is active, also check that a copy of
 * the state is valid, unsealed, and of the current generation.
 */
static bool
is_intact(const Ring *ring, const RingHeader *made)
{
	const FrameState *state = (FrameState *) unit_buffer;
	const BlockWriterState *log = ring->shared;

	if (!device_read(&log->device, unit_buffer, 0) ||
		memcmp(unit_buffer, &log->device.header, sizeof(log->device.header)) != 0)
		return false;
	for (int copy = 0; copy < 2 && ring->host->is_active(); copy++)
		if (device_read(&log->device, unit_buffer, FRAME_STATE_OFFSET(copy)) &&
			layout_state_is_valid(state) && state->generation == log->state.generation &&
			!state->sealed)
			return true;
	return !ring->host->is_active();
}

const RingWriter block_writer = {
	.mode = "staged",
	.format = RING_FORMAT_FRAMES,
	.shared_size = sizeof(BlockWriterState),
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
