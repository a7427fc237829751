/*
 * Pause between the steps of a commit on an unpatched server.  Preloaded after nvwal, this gets
 * between nvwal's two transaction callbacks, by the same means with which nvwal keeps others out.
 *
 * With pauser.stop = claimed, the process stops once it has its placeholder.  With "ended", it
 * stops once core has cleared its PGPROC, and before the commit is durable.  With pauser.max_us
 * set, it sleeps for up to that long at some of those places, and at a random moment after them.
 */
#include "postgres.h"

#include <signal.h>
#include <time.h>

#include "access/xact.h"
#include "common/pg_prng.h"
#include "fmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

typedef struct CallbackItem
{
	struct CallbackItem *next;
	XactCallback callback;
	void *arg;
} CallbackItem;

static char *stop_at;
static int max_us;
static bool is_committing;
static volatile long next_sleep_us;

static long
random_up_to(long limit)
{
	return (long) pg_prng_uint64_range(&pg_global_prng_state, 1, limit);
}

static void
sleep_in_handler(int signal)
{
	const int saved_errno = errno;

	pg_usleep(next_sleep_us);
	errno = saved_errno;
}

/* A signal lands anywhere in nvwal's write to the ring, or in its release of the placeholder. */
static void
pause_soon(void)
{
	static timer_t timer;
	static bool has_timer;
	struct itimerspec when = {.it_value.tv_nsec = random_up_to(300000)};

	if (!has_timer)
	{
		struct sigaction action = {.sa_handler = sleep_in_handler, .sa_flags = SA_RESTART};
		struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};

		if (sigaction(SIGRTMIN, &action, NULL) != 0 ||
			timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
			elog(PANIC, "could not make a timer: %m");
		has_timer = true;
	}
	next_sleep_us = random_up_to(max_us);
	timer_settime(timer, 0, &when, NULL);
}

static void
pause_at(const char *place)
{
	if (strcmp(stop_at, place) == 0)
		raise(SIGSTOP);
	if (max_us > 0 && random_up_to(3) == 1)
		pg_usleep(random_up_to(max_us));
}

static void
before_nvwal(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && is_committing)
	{
		pause_at("ended");
		if (max_us > 0 && random_up_to(3) == 1)
			pause_soon();
	}
	is_committing = false;
}

static void
after_nvwal(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	UnregisterXactCallback(before_nvwal, NULL);
	RegisterXactCallback(before_nvwal, NULL);
	is_committing = true;
	pause_at("claimed");
}

void
_PG_init(void)
{
	static CallbackItem last = {.callback = after_nvwal};
	CallbackItem *item;

	DefineCustomStringVariable("pauser.stop", "", NULL, &stop_at, "", PGC_USERSET, 0, NULL, NULL,
							   NULL);
	DefineCustomIntVariable("pauser.max_us", "", NULL, &max_us, 0, 0, 999999, PGC_USERSET, 0, NULL,
							NULL, NULL);

	item = MemoryContextAlloc(TopMemoryContext, sizeof(CallbackItem));
	pfree(item);
	RegisterXactCallback(after_nvwal, &last);
	if (item->arg != &last)
		elog(FATAL, "could not find the list of transaction callbacks");
	while (item->next != NULL)
		item = item->next;
	item->next = &last;
	UnregisterXactCallback(after_nvwal, &last);
}
