/*-------------------------------------------------------------------------
 *
 * replace_policy.c
 *	  Decide when to replace a block ring, and when to try again for a missing one.
 *
 * The watchdog follows one rule.  A ring that has had a fault, or no longer matches the settings,
 * is deactivated and removed.  While the settings ask for a ring and there is none, the watchdog
 * tries to make one, at growing intervals.  replacement.c does the work.
 *
 * The old ring is always given up before the new one is begun.  So a device needs room for only
 * one, and recovery never needs more than one.
 *
 * This is only for a block ring.  For a flat ring, settings.c makes a change need a restart.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/timer.h"
#include "running/running.h"
#include "settings/settings.h"

#define FIRST_INTERVAL SECOND
#define MAX_INTERVAL (16 * SECOND)

/* If the last attempt was this long ago, the interval goes back to FIRST_INTERVAL. */
#define BACKOFF_RESET_TIME (60 * SECOND)

static uint64 interval = FIRST_INTERVAL;
static uint64 last_try_at;
static uint64 next_try_at; /* 0 until one is planned */

/*
 * Try again at once after a reload, since the operator may have fixed the device or mounted
 * another.  An attempt that is stalled is cancelled.
 */
void
replace_policy_retry_soon(void)
{
	if (replacement_poll() == REPLACEMENT_STALLED)
		replacement_cancel();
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
		if (now > last_try_at + BACKOFF_RESET_TIME)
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
replace_policy_step(void)
{
	ReplacementProgress progress;
	bool adopted_new_ring;

	if (!settings.ring_is_replaceable || ring_state() == STATE_STOPPED)
		return false;
	adopted_new_ring = replacement_poll() == REPLACEMENT_READY && replacement_adopt();

	if (replacement_settings_have_changed())
	{
		replacement_cancel();
		lifecycle_give_up_ring();
		replacement_remember_settings();
		replace_policy_retry_soon();
	}
	if (ring_state() != STATE_NO_RING && !state_is_fault(ring_state()))
	{
		next_try_at = 0;
		return adopted_new_ring;
	}

	if (ring_nonce() != 0)
		replacement_remove_old();

	/* Begin a new ring if one is wanted and due, unless the server is shutting down. */
	if (replacement_poll() == REPLACEMENT_NONE && settings.enabled &&
		settings.directory[0] != '\0' && is_time_to_try() && !watchdog_sees_stop())
		replacement_begin();

	/* If an attempt is nearly due, do not let the watchdog sleep a whole second past it. */
	if (next_try_at > timer_now() && next_try_at < timer_now() + SECOND / 10)
		return true;
	progress = replacement_poll();
	return progress == REPLACEMENT_BEING_MADE || progress == REPLACEMENT_READY;
}
