/*-------------------------------------------------------------------------
 *
 * callbacks.c
 *	  Make a commit durable in the ring, using only transaction callbacks.
 *
 * before_commit() copies the transaction's XIDs to a placeholder (see placeholder.c), and turns
 * synchronous_commit off.  Core then commits asynchronously, and clears its own PGPROC, but the
 * placeholder keeps the transaction invisible.  after_commit() makes the commit durable, and only
 * then releases the placeholder.  Core releases the transaction's locks after that.
 *
 * No other extension may run between the two.  It could add a subtransaction that the placeholder
 * lacks, save our temporary value of synchronous_commit, write to a table that is being indexed,
 * or act on a commit that is not durable yet.  So before_commit() is the last pre-commit callback
 * to run, and after_commit() is the first commit callback.  A transaction whose ON COMMIT actions
 * could run other code does not use the ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "commit/commit.h"
#include "replication/origin.h"
#include "running/running.h"
#include "unpatched/unpatched.h"
#include "utils/memutils.h"

/* An entry of the list of transaction callbacks, which xact.c keeps to itself. */
typedef struct CallbackItem
{
	struct CallbackItem *next;
	XactCallback callback;
	void *arg;
} CallbackItem;

/* The state that before_commit() passes to after_commit(). */
static struct
{
	bool is_pending;
	Fallback reason; /* FALLBACK_NONE if the commit uses the ring */
	uint64 began;	 /* when a fallback began to wait */
	int synchronous_commit;
	LocalTransactionId lxid;
} commit;

/* Will this commit delete relation files?  Core then has to flush it. */
static bool
deletes_files(void)
{
	RelFileLocator *files;

	/* The list is freed with the transaction's memory context. */
	return smgrGetPendingDeletes(true, &files) > 0;
}

/*
 * Is this a commit that can use the ring only with the core hook?  There are three kinds:
 *
 * - VACUUM's and logical decoding's.  Snapshots leave out their XIDs, so a placeholder with such
 *   an XID would move xmin backwards.
 * - One that has used a temporary table.  It may have ON COMMIT actions, which run after
 *   before_commit().
 * - One with a replication origin.  Core publishes the origin's progress before after_commit().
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
try_to_use_ring(void)
{
	const Fallback reason = deletes_files() ? FALLBACK_CHANGES_FILES : commit_fallback_reason();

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

/*
 * Persist a commit that core has just made asynchronously, and wait for standbys.  An error from
 * here on would be a PANIC, as the commit cannot be undone.
 */
static void
make_durable(XLogRecPtr upto)
{
	/* The transaction still holds its locks, and pg_locks should say whose they are. */
	compat_lxid(MyProc) = commit.lxid;
	drain_catch_up();

	/*
	 * A synchronous standby may have been configured since before_commit().  Without the hook,
	 * standbys are sent only drained WAL, so drain before waiting for one.
	 */
	if (sync_standbys_are_awaited())
		XLogFlush(upto);
	commit_persist(upto, true);
}

/*
 * At the end of the transaction, restore synchronous_commit, make the commit durable, and release
 * the placeholder, which makes the commit visible.  An abort has nothing to make durable.  If core
 * has flushed the commit, only count the fallback.
 */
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

/*
 * Just before the commit, decide whether it uses the ring.  If so, copy its XIDs to a
 * placeholder, and turn synchronous_commit off so that core does not flush.
 */
static void
before_commit(XactEvent event, void *arg)
{
	/* Core itself flushes only for a transaction that has an XID, and has written WAL. */
	if (event != XACT_EVENT_PRE_COMMIT || synchronous_commit == SYNCHRONOUS_COMMIT_OFF ||
		!TransactionIdIsValid(MyProc->xid) || XactLastRecEnd == InvalidXLogRecPtr)
		return;

	/* Register after_commit() again, since the callback registered last runs first. */
	UnregisterXactCallback(after_commit, NULL);
	RegisterXactCallback(after_commit, NULL);

	commit.reason = try_to_use_ring();
	commit.is_pending = true;
	if (commit.reason != FALLBACK_NONE)
	{
		commit.began = timer_now();
		return;
	}
	placeholder_copy_xids();
	commit.lxid = compat_lxid(MyProc);
	commit.synchronous_commit = synchronous_commit;
	synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
}

/*
 * Register before_commit().  If "wants_ring", also move it to the end of core's list, so that it
 * runs after the callbacks of libraries loaded before us.  Returns whether it was moved.
 *
 * Core has no function for that, and does not export its list.  But core's new entry reuses the
 * chunk of memory that was freed last.  So we allocate and free a chunk, register, and check that
 * the chunk now holds our entry.  From there we walk to the end of the list, and append another
 * entry.  That one is static, so it must never be unregistered.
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
