/*-------------------------------------------------------------------------
 *
 * page_images.c
 *	  Track whether the WAL has the full-page images that make losing the ring safe.
 *
 * An index scan marks an entry dead with no WAL record.  So that page can be written before the
 * commit that deleted the row is in pg_wal.  If the ring were then lost, the row would live on
 * without its index entry.  An image of the page in the WAL prevents that.  Either its LSN holds
 * the write back until pg_wal is flushed, or it replaces the page in recovery.
 *
 * With wal_log_hints, core logs an image unless the page has changed since the redo pointer.  So
 * every change since the redo pointer of the last completed checkpoint must have logged an image
 * too.  That is not so while full_page_writes is off, nor for the files that skip WAL with
 * wal_level = minimal.  The ring must not be active then.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/rmgr.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "running/internal.h"
#include "running/running.h"
#include "storage/lwlock.h"

/* The value of own_off_until while full_page_writes is off. */
#define STILL_OFF PG_UINT64_MAX

/*
 * The WAL has all its images if "from" is past off_at and, on a primary, past own_off_until.
 * That means that the last checkpoint began after full_page_writes was last off.
 */
typedef struct Images
{
	pg_atomic_uint64 from;			/* last checkpoint's redo pointer; see redo_with_images() */
	pg_atomic_uint64 off_at;		/* where recovery last turned full_page_writes off */
	pg_atomic_uint64 own_off_until; /* where this server's own setting was last off */
} Images;

static Images *images; /* in shared memory */
static GucBoolAssignHook next_assign_hook;
static const ControlFileData *control_file; /* core's, in shared memory */

/* Remember where core's pg_control is.  This must come before page_images_share(). */
void
page_images_begin(const ControlFileData *control)
{
	control_file = control;
}

/* Return the last checkpoint's redo pointer, or an invalid one if it had full_page_writes off. */
static XLogRecPtr
redo_with_images(void)
{
	const CheckPoint *last = &control_file->checkPointCopy;

	return last->fullPageWrites ? last->redo : InvalidXLogRecPtr;
}

void
page_images_share(void)
{
	images = shmem_share("nvwal page images", sizeof(Images));
	if (images == NULL)
		return;
	pg_atomic_init_u64(&images->from, redo_with_images());
	pg_atomic_init_u64(&images->own_off_until, fullPageWrites ? InvalidXLogRecPtr : STILL_OFF);
}

/*
 * Read the latest checkpoint from pg_control.  The caller must not hold the state lock.  That
 * could deadlock, because drain_standby() can take the state lock while ControlFileLock is held.
 */
void
page_images_read_checkpoint(void)
{
	LWLockAcquire(ControlFileLock, LW_SHARED);
	pg_atomic_write_u64(&images->from, redo_with_images());
	LWLockRelease(ControlFileLock);
}

/* There is no callback for restartpoints, so poll pg_control while we are waiting for one. */
void
page_images_poll_restartpoint(void)
{
	if (page_images_missing_reason(false) != NULL && GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr)
		page_images_read_checkpoint();
}

/*
 * Work out whether a new primary has the images.  If nothing was replayed, no page has changed
 * since the checkpoint, so it does not matter whether that had full_page_writes on.  pg_upgrade,
 * for one, leaves a checkpoint that had it off.
 */
void
page_images_end_of_recovery(void)
{
	page_images_read_checkpoint();

	/*
	 * As recovery ends, core puts the startup process's value of full_page_writes into effect.
	 * The checkpointer may never have had that value, so our assign hook may have missed it.
	 */
	if (!fullPageWrites)
		pg_atomic_monotonic_advance_u64(&images->off_at, GetXLogInsertEndRecPtr());
	if (fullPageWrites && GetXLogReplayRecPtr(NULL) == InvalidXLogRecPtr)
		pg_atomic_write_u64(&images->from, control_file->checkPointCopy.redo);
}

/*
 * Our assign hook for full_page_writes.  The checkpointer reloads the setting before it puts it
 * into effect for the whole server, so it can deactivate the ring in time.
 */
static void
assign_full_page_writes(bool on, void *extra)
{
	if (next_assign_hook != NULL)
		next_assign_hook(on, extra);

	/* fullPageWrites still has the old value here. */
	if (!AmCheckpointerProcess() || on == fullPageWrites)
		return;

	if (on)
		pg_atomic_write_u64(&images->own_off_until, RecoveryInProgress() ?
														GetXLogReplayRecPtr(NULL) :
														GetXLogInsertEndRecPtr());
	else
	{
		pg_atomic_write_u64(&images->own_off_until, STILL_OFF);
		lifecycle_images_off(true);
	}
}

/* Add our assign hook to core's setting. */
void
page_images_install(void)
{
	struct config_bool *setting = (struct config_bool *) compat_find_setting("full_page_writes");

	next_assign_hook = setting->assign_hook;
	setting->assign_hook = assign_full_page_writes;
}

/* Deactivate a standby's ring before it replays a record that turns full_page_writes off. */
void
page_images_before_replay(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_FPW_CHANGE ||
		*(bool *) XLogRecGetData(record))
		return;
	pg_atomic_monotonic_advance_u64(&images->off_at, record->ReadRecPtr);
	lifecycle_images_off(false);
}

/*
 * Return why the WAL may lack images, or NULL if it has them all.  A standby's own
 * full_page_writes does not matter, since its WAL comes from the primary.
 */
const char *
page_images_missing_reason(bool is_primary)
{
	const XLogRecPtr own_off_until = is_primary ? pg_atomic_read_u64(&images->own_off_until) :
												  InvalidXLogRecPtr;
	const XLogRecPtr from = pg_atomic_read_u64(&images->from);

	if (!XLogIsNeeded())
		return "wal_level is minimal";
	if (is_primary && (!fullPageWrites || own_off_until == STILL_OFF))
		return "full_page_writes is off";
	if (from > own_off_until && from > pg_atomic_read_u64(&images->off_at))
		return NULL;
	return is_primary ? "full_page_writes has been off since the last checkpoint began" :
						"full_page_writes has been off on the primary since the last restartpoint";
}
