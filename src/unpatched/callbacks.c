/*-------------------------------------------------------------------------
 *
 * callbacks.c
 *	  Take a commit between two transaction callbacks.
 *
 * Before the commit, we copy the transaction's XIDs to a placeholder, and turn synchronous_commit
 * off.  Core then commits asynchronously, and clears its own PGPROC.  After that we make the commit
 * durable, and only then release the placeholder.  Core releases the transaction's locks later.
 *
 * No other extension may run in between.  It could add a subtransaction that the placeholder lacks,
 * save our value of synchronous_commit, write to a table that is being indexed, or act on a commit
 * that is not durable yet.  So our first callback is the last of all to run, and our second is the
 * first.  A transaction whose ON COMMIT actions could run other code is left to core.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "commit/commit.h"
#include "lifecycle/lifecycle.h"
#include "replication/origin.h"
#include "unpatched/callbacks.h"
#include "unpatched/placeholder.h"
#include "unpatched/session_locks.h"
#include "utils/memutils.h"

/* An entry of the list of transaction callbacks, which xact.c keeps to itself. */
typedef struct CallbackItem
{
	struct CallbackItem *next;
	XactCallback callback;
	void *arg;
} CallbackItem;

/* The commit that is under way, from one callback to the other. */
static struct
{
	bool is_pending;
	Fallback reason; /* FALLBACK_NONE if we have taken it */
	uint64 began;	 /* if we have not */
	int synchronous_commit;
	LocalTransactionId lxid;
} commit;

static bool
deletes_files(void)
{
	RelFileLocator *files;

	/* The list goes with the transaction's memory. */
	return smgrGetPendingDeletes(true, &files) > 0;
}

/*
 * Snapshots leave out the XID of VACUUM and of logical decoding, so a placeholder for it would move
 * their xmin backwards.  A replication origin's position is shown before our second callback.
 * ON COMMIT actions run after our first, and any use of a temporary table may bring some.
 */
static bool
needs_hook(void)
{
	return (MyProc->statusFlags & (PROC_IN_VACUUM | PROC_IN_LOGICAL_DECODING)) != 0 ||
		   (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) != 0 ||
		   replorigin_session_origin != InvalidRepOriginId;
}

/* Returns FALLBACK_NONE with a placeholder claimed, or else why core has to flush this commit. */
static Fallback
try_to_take(void)
{
	const Fallback reason = deletes_files() ? FALLBACK_CHANGES_FILES : commit_find_obstacle();

	if (reason != FALLBACK_NONE)
		return reason;
	if (needs_hook())
		return FALLBACK_NEEDS_HOOK;
	if (!placeholder_claim())
		return FALLBACK_NO_PLACEHOLDER;
	if (!session_locks_conflict())
		return FALLBACK_NONE;
	placeholder_release();
	return FALLBACK_CONCURRENT_DDL;
}

/* Core has committed.  An error from here on would be a PANIC, as the commit cannot be undone. */
static void
make_durable(XLogRecPtr upto)
{
	/* The transaction still holds its locks, and pg_locks should say whose they are. */
	compat_lxid(MyProc) = commit.lxid;
	drain_catch_up();

	/* synchronous_standby_names may have been set since, and standbys get only drained WAL. */
	if (syncrep_is_expected())
		XLogFlush(upto);
	commit_persist(upto, true);
}

static void
after_commit(XactEvent event, void *arg)
{
	if (!commit.is_pending || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT))
		return;
	commit.is_pending = false;

	if (commit.reason == FALLBACK_NONE)
	{
		synchronous_commit = commit.synchronous_commit;
		if (event == XACT_EVENT_COMMIT)
			make_durable(XactLastCommitEnd);
		placeholder_release();
		if (event == XACT_EVENT_COMMIT)
			compat_lxid(MyProc) = InvalidLocalTransactionId;
	}
	else if (event == XACT_EVENT_COMMIT)
		stats_count_commit(commit.reason, commit.began);
}

static void
before_commit(XactEvent event, void *arg)
{
	/* Core itself flushes only for a transaction that has an XID, and has written WAL. */
	if (event != XACT_EVENT_PRE_COMMIT || synchronous_commit == SYNCHRONOUS_COMMIT_OFF ||
		!TransactionIdIsValid(MyProc->xid) || XactLastRecEnd == InvalidXLogRecPtr)
		return;

	/* The newest callback runs first. */
	UnregisterXactCallback(after_commit, NULL);
	RegisterXactCallback(after_commit, NULL);

	commit.reason = try_to_take();
	commit.is_pending = true;
	if (commit.reason != FALLBACK_NONE)
	{
		commit.began = timer_now();
		return;
	}
	placeholder_show_transaction();
	commit.lxid = compat_lxid(MyProc);
	commit.synchronous_commit = synchronous_commit;
	synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
}

/*
 * Register before_commit().  With "wants_ring", move it behind the callbacks of the libraries that
 * were loaded before us, and return whether that worked.
 *
 * Core has no function for that, and does not export its list.  But the new entry takes the memory
 * that was freed last, which we check, and from there we can walk to the end of the list.
 * The entry that we add there is static, so it must never be unregistered.
 */
bool
callbacks_install(bool wants_ring)
{
	static CallbackItem last = {.callback = before_commit};
	CallbackItem *item = MemoryContextAllocZero(TopMemoryContext, sizeof(CallbackItem));

	pfree(item);
	RegisterXactCallback(before_commit, &last);
	if (!wants_ring || item->callback != before_commit || item->arg != &last)
		return false;

	while (item->next != NULL)
		item = item->next;
	item->next = &last;
	UnregisterXactCallback(before_commit, &last);
	return true;
}
