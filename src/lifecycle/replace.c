/*-------------------------------------------------------------------------
 *
 * replace.c
 *	  Decide when to replace a block ring, and when to try again for a missing one.
 *
 * The watchdog follows one rule.  A ring that has had a fault, or no longer matches the settings,
 * is deactivated and removed.  While the settings ask for a ring and there is none, the watchdog
 * tries to make one, at growing intervals.  replacement.c does the work.
 *
 * The old ring is always given up before the new one is begun.  So a device needs room for only
 * one, and recovery never needs more than one.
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

/* If the last attempt was this long ago, the interval goes back to FIRST_INTERVAL. */
#define GOOD_LIFETIME (60 * SECOND)

static uint64 interval = FIRST_INTERVAL;
static uint64 last_try_at;
static uint64 next_try_at; /* 0 until one is planned */

/*
 * Try again at once after a reload, since the operator may have fixed the device or mounted
 * another.  An attempt that is stalled is cancelled.
 */
void
replace_retry_soon(void)
{
	if (nextring_poll() == NEXT_RING_STALLED)
		nextring_cancel();
	interval = FIRST_INTERVAL;
	next_try_at = timer_now();
}

/* Is the next attempt due?  If none is scheduled, schedule one, and double the interval. */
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

/* Take the next step of a replacement, if one is due.  Returns true to be called again soon. */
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

	/* If an attempt is nearly due, do not let the watchdog sleep a whole second past it. */
	if (next_try_at > timer_now() && next_try_at < timer_now() + SECOND / 10)
		return true;
	progress = nextring_poll();
	return progress == NEXT_RING_BEING_MADE || progress == NEXT_RING_READY;
}
