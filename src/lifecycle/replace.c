/*-------------------------------------------------------------------------
 *
 * replace.c
 *	  Decide when a block ring is replaced, and when to try again for a missing one.
 *
 * The watchdog follows one rule.  A ring that has had a fault, or that the settings no longer ask
 * for, is given up in the usual way and removed.  While the settings ask for a ring and there is
 * none, it tries to make one, at growing intervals.  The old ring is always gone before the new one
 * is begun, so a device needs room for only one, and at most one is ever owed to the WAL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lifecycle/lifecycle.h"
#include "port/timer.h"
#include "settings/settings.h"

#define SECOND UINT64CONST(1000000000)
#define FIRST_INTERVAL SECOND
#define MAX_INTERVAL (16 * SECOND)

/* After a ring that has lasted this long, the intervals begin anew. */
#define GOOD_LIFETIME (60 * SECOND)

static uint64 interval = FIRST_INTERVAL;
static uint64 last_try_at;
static uint64 next_try_at; /* 0 until one is planned */

/* After a reload: the operator may have mended something, or mounted another device. */
void
replace_retry_soon(void)
{
	if (nextring_poll() == NEXT_RING_STALLED)
		nextring_cancel();
	interval = FIRST_INTERVAL;
	next_try_at = timer_now();
}

static bool
is_time_to_try(void)
{
	const uint64 now = timer_now();

	if (next_try_at == 0)
	{
		if (now > last_try_at + GOOD_LIFETIME)
			interval = FIRST_INTERVAL;
		next_try_at = now + interval;
		interval = Min(2 * interval, MAX_INTERVAL);
	}
	if (now < next_try_at)
		return false;
	last_try_at = now;
	next_try_at = 0;
	return true;
}

/* Returns true to be called again soon. */
bool
replace_adjust(void)
{
	NextRing progress;
	bool is_new;

	if (!settings.ring_is_replaceable || ring_state() == STATE_STOPPED)
		return false;
	is_new = nextring_poll() == NEXT_RING_READY && nextring_adopt();

	if (nextring_settings_have_changed())
	{
		nextring_cancel();
		lifecycle_give_up_ring();
		nextring_note_settings();
		replace_retry_soon();
	}
	if (ring_state() != STATE_NO_RING && !state_is_fault(ring_state()))
	{
		next_try_at = 0;
		return is_new;
	}

	if (ring_nonce() != 0)
		nextring_remove_old();
	if (nextring_poll() == NEXT_RING_NONE && settings.enabled && settings.directory[0] != '\0' &&
		is_time_to_try() && !watchdog_sees_stop())
		nextring_begin();

	/* The watchdog's next round may be a second away, so do not just miss this one. */
	if (next_try_at > timer_now() && next_try_at < timer_now() + SECOND / 10)
		return true;
	progress = nextring_poll();
	return progress == NEXT_RING_BEING_MADE || progress == NEXT_RING_READY;
}
