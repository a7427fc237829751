/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  The code that differs between the PostgreSQL majors that nvwal builds for.
 *
 * The rest of the source is written for the newest.  An older one gets the
 * missing names here, and where no name fits both there is a compat_ function.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_COMPAT_H
#define NVWAL_COMPAT_H

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/atomics.h"
#include "port/pg_iovec.h"
#include "postmaster/bgworker_internals.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/guc_tables.h"

/* nvwal needs GetXLogInsertEndRecPtr(), which came in a minor release. */
#if !(PG_MAJORVERSION_NUM == 18 && PG_VERSION_NUM >= 180004) && \
	!(PG_MAJORVERSION_NUM == 17 && PG_VERSION_NUM >= 170012) && \
	!(PG_MAJORVERSION_NUM == 16 && PG_VERSION_NUM >= 160014) && \
	!(PG_MAJORVERSION_NUM == 15 && PG_VERSION_NUM >= 150018)
#error \
	"nvwal needs PostgreSQL 18.4, 17.12, 16.14, 15.18, or a later minor release of those.  CONTRIBUTING.md says how to port it."
#endif

/* In the postmaster: how many background workers are registered. */
static inline int
compat_registered_workers(void)
{
	int count = 0;
#if PG_MAJORVERSION_NUM >= 18
	dlist_iter iter;

	dlist_foreach(iter, &BackgroundWorkerList)
		count++;
#else
	slist_iter iter;

	slist_foreach(iter, &BackgroundWorkerList) count++;
#endif
	return count;
}

/* What changed in 18 */
#if PG_MAJORVERSION_NUM >= 18

#define COMPAT_SEARCHES_FOR_LIBDIR true /* "$libdir/x" is looked for along the path */

/* These two count a write and a sync of a WAL segment in core's statistics. */
static inline void
compat_count_wal_write(instr_time start, uint64 bytes)
{
	pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_WRITE, start, 1, bytes);
}

static inline void
compat_count_wal_sync(instr_time start)
{
	pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_FSYNC, start, 1, 0);
}

#else

#define COMPAT_SEARCHES_FOR_LIBDIR false

extern bool redirection_done;

#if PG_MAJORVERSION_NUM >= 16
static inline void
compat_add_time_since(instr_time *total, instr_time start)
{
	instr_time now;

	if (INSTR_TIME_IS_ZERO(start))
		return;
	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_ACCUM_DIFF(*total, now, start);
}

#else
static inline void
compat_add_time_since(PgStat_Counter *total, instr_time start)
{
	instr_time elapsed;

	if (INSTR_TIME_IS_ZERO(start))
		return;
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	*total += (PgStat_Counter) INSTR_TIME_GET_MICROSEC(elapsed);
}
#endif

static inline void
compat_count_wal_write(instr_time start, uint64 bytes)
{
	PendingWalStats.wal_write++;
	compat_add_time_since(&PendingWalStats.wal_write_time, start);
}

static inline void
compat_count_wal_sync(instr_time start)
{
	PendingWalStats.wal_sync++;
	compat_add_time_since(&PendingWalStats.wal_sync_time, start);
}

#endif

/* What changed in 17 */
#if PG_MAJORVERSION_NUM >= 17

#include "common/file_utils.h"

#define compat_lxid(proc) ((proc)->vxid.lxid)

/* The process slot of an entry of pg_stat_activity, or -1. */
static inline int
compat_proc_number(const LocalPgBackendStatus *entry)
{
	return entry->proc_number;
}

#else

/* On 15 these come with the hook, like the weak symbols of hook.h. */
extern TimeLineID GetWALInsertionTimeLineIfSet(void);
extern Size WALReadFromBuffers(char *dstbuf, XLogRecPtr startptr, Size count, TimeLineID tli);
#pragma weak GetWALInsertionTimeLineIfSet
#pragma weak WALReadFromBuffers

#define AmWalSummarizerProcess() false
#define MyProcNumber (MyProc->pgprocno)
#define WAL_SYNC_METHOD_OPEN SYNC_METHOD_OPEN
#define WAL_SYNC_METHOD_OPEN_DSYNC SYNC_METHOD_OPEN_DSYNC
#define WaitEventExtensionNew(name) PG_WAIT_EXTENSION
#define compat_lxid(proc) ((proc)->lxid)
#define pg_atomic_write_membarrier_u32(word, value) ((void) pg_atomic_exchange_u32(word, value))
#define wal_sync_method sync_method

/* Advance a word to at least "target", and return its value.  Always a full barrier. */
static inline uint64
pg_atomic_monotonic_advance_u64(volatile pg_atomic_uint64 *word, uint64 target)
{
	uint64 current = pg_atomic_read_u64(word);

	while (current < target)
		if (pg_atomic_compare_exchange_u64(word, &current, target))
			return target;
	pg_memory_barrier();
	return current;
}

/* Drop the first "done" bytes of a vector, and return how many parts are left. */
static inline int
compute_remaining_iovec(struct iovec *rest, const struct iovec *parts, int count, size_t done)
{
	int left = 0;

	for (int i = 0; i < count; i++)
	{
		size_t skipped = Min(done, parts[i].iov_len);

		done -= skipped;
		if (skipped < parts[i].iov_len)
			rest[left++] = (struct iovec){(char *) parts[i].iov_base + skipped,
										  parts[i].iov_len - skipped};
	}
	return left;
}

static inline int
compat_proc_number(const LocalPgBackendStatus *entry)
{
	int pid = entry->backendStatus.st_procpid;
	PGPROC *proc = BackendPidGetProc(pid);

	if (proc == NULL)
		proc = AuxiliaryPidGetProc(pid);
	return proc != NULL ? proc->pgprocno : -1;
}

#endif

/* What changed in 16 */
#if PG_MAJORVERSION_NUM >= 16

#define compat_reserved_connections (SuperuserReservedConnections + ReservedConnections)

#include "storage/proclist.h"
#include "utils/guc_hooks.h"

#define ASSERTION_PARAMETERS const char *conditionName, const char *fileName, int lineNumber
#define compat_all_settings get_guc_variables

/* Remove a PGPROC from the clients' free list.  Takes no lock, so no child may exist yet. */
static inline PGPROC *
compat_take_free_proc(void)
{
	return dlist_container(PGPROC, links, dlist_pop_head_node(&ProcGlobal->freeProcs));
}

/* Is this a physical walsender?  Reliable only under its spinlock, and if it has a pid. */
static inline bool
compat_walsender_is_physical(const WalSnd *walsender)
{
	return walsender->kind == REPLICATION_KIND_PHYSICAL;
}

/* Wake the walsenders.  Takes no lock unless one is waiting. */
static inline void
compat_wake_walsenders(void)
{
	WalSndWakeup(!proclist_is_empty(&WalSndCtl->wal_flush_cv.wakeup),
				 !proclist_is_empty(&WalSndCtl->wal_replay_cv.wakeup));
}

/* The file whose presence promotes a standby, or "". */
static inline const char *
compat_promote_trigger_file(void)
{
	return "";
}

#else

#define compat_reserved_connections ReservedBackends

#define ASSERTION_PARAMETERS \
	const char *conditionName, const char *errorType, const char *fileName, int lineNumber
#define F_PG_READ_BINARY_FILE_TEXT_BOOL InvalidOid /* there is no such function */
#define INSTR_TIME_GET_NANOSEC(time) ((uint64) (time).tv_sec * 1000000000 + (time).tv_nsec)
#define PG_IO_ALIGN_SIZE 4096
#define RelFileLocator RelFileNode
#define compat_all_settings(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#define pgstat_get_local_beentry_by_index pgstat_fetch_stat_local_beentry

typedef struct PGIOAlignedBlock
{
	char data[BLCKSZ] pg_attribute_aligned(PG_IO_ALIGN_SIZE);
} PGIOAlignedBlock;

extern PGDLLEXPORT void _PG_init(void);

static inline PGPROC *
compat_take_free_proc(void)
{
	PGPROC *proc = ProcGlobal->freeProcs;

	ProcGlobal->freeProcs = (PGPROC *) proc->links.next;
	SHMQueueElemInit(&proc->links);
	return proc;
}

static inline bool
compat_walsender_is_physical(const WalSnd *walsender)
{
	Latch *latch = ((volatile WalSnd *) walsender)->latch;

	return latch != NULL &&
		   ((PGPROC *) ((char *) latch - offsetof(PGPROC, procLatch)))->databaseId == InvalidOid;
}

/* Wake the walsenders.  No lock is needed: each publishes its latch before it looks for WAL. */
static inline void
compat_wake_walsenders(void)
{
	for (int i = 0; i < max_wal_senders; i++)
	{
		Latch *latch = ((volatile WalSnd *) WalSndCtl->walsnds)[i].latch;

		if (latch != NULL)
			SetLatch(latch);
	}
}

static inline const char *
compat_promote_trigger_file(void)
{
	return PromoteTriggerFile;
}

#endif

/* Does this process hold that lock, in any mode? */
static inline bool
compat_holds_any_lock(const LOCKTAG *tag)
{
#if PG_MAJORVERSION_NUM >= 17
	return LockHeldByMe(tag, AccessShareLock, true);
#else
	return LockOrStrongerHeldByMe(tag, AccessShareLock);
#endif
}

/* The definition of one of core's settings.  15 does not export find_option(). */
static inline struct config_generic *
compat_find_setting(const char *name)
{
	int count;
	struct config_generic **all = compat_all_settings(&count);

	for (int i = 0; i < count; i++)
		if (strcmp(all[i]->name, name) == 0)
			return all[i];
	elog(ERROR, "this server has no setting \"%s\"", name);
}

#endif
