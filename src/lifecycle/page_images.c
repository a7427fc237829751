/*-------------------------------------------------------------------------
 *
 * page_images.c
 *	  Know whether a lost ring could leave a wrong hint in an index.
 *
 * A scan marks an index entry dead with no WAL record, so that page can be written before
 * the commit that killed the row is in pg_wal.  If the ring were then lost, the row would
 * live on without its entry.  An image of the page in the WAL prevents that: it either holds
 * the write back, or replaces the page in recovery.
 *
 * With wal_log_hints, core logs one unless the page has changed since the redo pointer.  So
 * every change since the redo pointer of the last completed checkpoint must have logged its
 * own.  That fails while full_page_writes is off, and for the files that skip WAL with
 * wal_level = minimal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/rmgr.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/page_images.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "storage/lwlock.h"

/* In place of a position, while full_page_writes is off. */
#define STILL_OFF PG_UINT64_MAX

typedef struct Images
{
	pg_atomic_uint64 from;	 /* the redo pointer of a checkpoint that began with them, or invalid */
	pg_atomic_uint64 off_at; /* where replay, or its end, last turned them off */
	pg_atomic_uint64 own_off_until; /* where this server's own setting was last off */
} Images;

static Images *images; /* in shared memory */
static GucBoolAssignHook next_assign_hook;
static const ControlFileData *control_file; /* core's, in shared memory */

void
hints_begin(const ControlFileData *control)
{
	control_file = control;
}

static XLogRecPtr
redo_with_images(void)
{
	const CheckPoint *last = &control_file->checkPointCopy;

	return last->fullPageWrites ? last->redo : InvalidXLogRecPtr;
}

void
hints_share(void)
{
	images = shmem_share("nvwal page images", sizeof(Images));
	if (images == NULL)
		return;
	pg_atomic_init_u64(&images->from, redo_with_images());
	pg_atomic_init_u64(&images->own_off_until, fullPageWrites ? InvalidXLogRecPtr : STILL_OFF);
}

/* pg_control may name a new checkpoint.  Not under the state lock, which comes after this one. */
void
hints_note_checkpoint(void)
{
	LWLockAcquire(ControlFileLock, LW_SHARED);
	pg_atomic_write_u64(&images->from, redo_with_images());
	LWLockRelease(ControlFileLock);
}

/* Core tells us of none. */
void
hints_look_for_restartpoint(void)
{
	if (hints_obstacle(false) != NULL && GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr)
		hints_note_checkpoint();
}

/*
 * After a clean stop, no page has changed since the checkpoint, so it does not matter how
 * that began.  pg_upgrade, for one, leaves a checkpoint that was made without images.
 */
void
hints_end_of_recovery(void)
{
	hints_note_checkpoint();

	/* The startup process applies its own value, which the checkpointer may never have had. */
	if (!fullPageWrites)
		pg_atomic_monotonic_advance_u64(&images->off_at, GetXLogInsertEndRecPtr());
	if (fullPageWrites && GetXLogReplayRecPtr(NULL) == InvalidXLogRecPtr)
		pg_atomic_write_u64(&images->from, control_file->checkPointCopy.redo);
}

/* The checkpointer takes up a new full_page_writes before it has the server act on it. */
static void
assign_full_page_writes(bool on, void *extra)
{
	if (next_assign_hook != NULL)
		next_assign_hook(on, extra);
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

void
hints_install(void)
{
	struct config_bool *setting = (struct config_bool *) compat_find_setting("full_page_writes");

	next_assign_hook = setting->assign_hook;
	setting->assign_hook = assign_full_page_writes;
}

/* The startup process is about to replay this record. */
void
hints_before_replay(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_FPW_CHANGE ||
		*(bool *) XLogRecGetData(record))
		return;
	pg_atomic_monotonic_advance_u64(&images->off_at, record->ReadRecPtr);
	lifecycle_images_off(false);
}

/* Why the ring must not be active, or NULL.  A standby has its primary's images. */
const char *
hints_obstacle(bool is_primary)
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
