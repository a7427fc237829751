/*-------------------------------------------------------------------------
 *
 * replacement.c
 *	  Remove a block ring and make its replacement, while the server runs.
 *
 * Only the watchdog does this, and replace_policy.c decides when.  The old device or the new one
 * may hang, so both steps are errands (see errand.c).  Filling a large ring takes a long time, so
 * the watchdog does not wait for that errand, but polls it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "running/errand.h"
#include "running/internal.h"
#include "running/running.h"
#include "settings/settings.h"
#include "utils/guc.h"

#define MAX_MESSAGES 8

/* We warn if the device takes longer than this to answer at all, or to write the whole file. */
#define ANSWER_SECONDS 2
#define FILL_SECONDS(megabytes) (10 + (megabytes) / 16)

/* A message of the errand, which cannot write to the log.  The watchdog logs it later. */
typedef struct Message
{
	int elevel;
	int sqlerrcode;
	int saved_errno;
	char text[MAXPGPATH + 256];
	char detail[512];
	char hint[512];
} Message;

/* The errand's results. */
static struct
{
	volatile bool has_answered; /* has directory_prepare() returned? */
	RingFile file;
	int message_count;
	Message messages[MAX_MESSAGES];
} * shared;

/*
 * The file that an errand works on.  This is in local memory, because a stuck errand must not see
 * the name of a later ring.
 */
static RingFile file;

static ReplacementProgress progress;
static Errand create_errand;
static ControlFileData *control;
static uint64 begun_at;

void
replacement_share(void)
{
	shared = errand_share(sizeof(*shared));
}

/* Have the settings changed since the last attempt to make a ring? */
bool
replacement_settings_have_changed(void)
{
	return strncmp(nvwal_shared->directory, settings.enabled ? settings.directory : "",
				   MAXPGPATH - 1) != 0 ||
		   nvwal_shared->size_mb != settings.size_mb;
}

/* Remember the current settings, for replacement_settings_have_changed(). */
void
replacement_remember_settings(void)
{
	strlcpy(nvwal_shared->directory, settings.enabled ? settings.directory : "", MAXPGPATH);
	nvwal_shared->size_mb = settings.size_mb;
}

/* An errand: unlink the file, if its path still leads to it.  Returns 0 or an errno. */
static int
remove_file(void)
{
	struct stat named;
	struct stat held;

	if (fstat(errand_ring_fd, &held) != 0 || stat(file.path, &named) != 0)
		return errno;
	if (named.st_dev != held.st_dev || named.st_ino != held.st_ino)
		return ENOENT;
	return unlink(file.path) == 0 && ringfile_sync_name(&file) ? 0 : errno;
}

/*
 * Close a ring that has been given up, and try to remove its file.  If that fails, the note that
 * it is spent stays, and the file is removed when a ring is next made in its directory.
 */
void
replacement_remove_old(void)
{
	int result;

	file = *nvwal_file;
	result = errand_finish(errand_start(remove_file, true), 1);
	ring_lock_release();
	errno = result < 0 ? ETIMEDOUT : result;
	if (result == 0)
		note_forget_spent(ring_nonce());
	else if (result != ENOENT)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", file.path),
				errdetail("This cluster no longer needs it, and will ignore it."));

	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	pg_atomic_write_u64(&nvwal_shared->nonce, 0);
	LWLockRelease(nvwal_copy_lock);
}

/* The errand's emit_log_hook.  An error ends the errand, and is always the last message. */
static void
save_message(ErrorData *error)
{
	Message *message = &shared->messages[Min(shared->message_count, MAX_MESSAGES - 1)];

	message->elevel = error->elevel;
	message->sqlerrcode = error->sqlerrcode;
	message->saved_errno = error->saved_errno;
	strlcpy(message->text, error->message, sizeof(message->text));
	strlcpy(message->detail, error->detail ? error->detail : "", sizeof(message->detail));
	strlcpy(message->hint, error->hint ? error->hint : "", sizeof(message->hint));
	shared->message_count = (int) (message - shared->messages) + 1;
	error->output_to_server = false;
	if (error->elevel >= ERROR)
		_exit(0);
}

static ErrorData
saved_message_to_error(Message *message)
{
	return (ErrorData){.elevel = message->elevel,
					   .sqlerrcode = message->sqlerrcode,
					   .saved_errno = message->saved_errno,
					   .message = message->text,
					   .detail = message->detail[0] ? message->detail : NULL,
					   .hint = message->hint[0] ? message->hint : NULL,
					   .filename = __FILE__,
					   .lineno = __LINE__,
					   .funcname = __func__};
}

static void
unlink_file(void)
{
	(void) unlink(file.path);
}

/*
 * An errand: create the new ring.  Its working directory is the data directory only while it
 * removes unused rings, and only once the ring's device has answered.  If it got stuck with that
 * working directory, the data volume could not be unmounted.
 */
static int
make_file(void)
{
	char *directory;

	HOLD_INTERRUPTS();
	PG_exception_stack = NULL;
	log_min_messages = WARNING;
	emit_log_hook = save_message;

	directory = directory_prepare();
	shared->has_answered = true;
	if (chdir(DataDir) != 0)
		file_error("enter", DataDir);
	unused_rings_tidy(directory, control);
	if (chdir("/") != 0)
		file_error("enter", "/");

	file.path[0] = '\0';
	errand_on_cancel = unlink_file;
	ring_setup_create(&file, directory, control);
	shared->file = file;
	return true;
}

/* Start the errand that makes a ring with the current settings.  The server must have none. */
void
replacement_begin(void)
{
	bool crc_ok;

	/* An earlier errand may have handed us its ring's lock before it was cancelled. */
	ring_lock_release();
	memset(shared, 0, sizeof(*shared));

	/* A checkpoint holds this lock while it writes the file. */
	LWLockAcquire(ControlFileLock, LW_SHARED);
	control = get_controlfile(DataDir, &crc_ok);
	LWLockRelease(ControlFileLock);
	create_errand = crc_ok ? errand_start(make_file, false) : (Errand){.pid = -1};
	pfree(control);
	begun_at = timer_now();
	progress = REPLACEMENT_BEING_MADE;
}

static void
report_failure(void)
{
	ErrorData error = {.message =
						   "the process that was to make a ring could not start, or was killed",
					   .saved_errno = ECANCELED};

	if (shared->message_count > 0 && shared->messages[shared->message_count - 1].elevel >= ERROR)
		error = saved_message_to_error(&shared->messages[shared->message_count - 1]);
	ring_setup_report_failure(&error);
}

/*
 * If making the ring is taking too long, warn and return true.  The errand is not cancelled,
 * because another one would only get stuck at the same device.
 */
static bool
report_if_overdue(void)
{
	const int seconds = shared->has_answered ? FILL_SECONDS(settings.size_mb) : ANSWER_SECONDS;

	if (timer_now() - begun_at < seconds * UINT64CONST(1000000000))
		return false;
	ring_setup_report_stall(seconds);
	return true;
}

/*
 * Return the progress of the new ring, without waiting.  When the errand has ended, log the
 * messages that it saved.  If it has failed, log only the error, and return REPLACEMENT_NONE.
 */
ReplacementProgress
replacement_poll(void)
{
	int result;

	errand_reap_cancelled();
	if (progress != REPLACEMENT_BEING_MADE)
		return progress;
	result = errand_await(&create_errand, 0);
	if (result == ERRAND_STUCK)
		return report_if_overdue() ? REPLACEMENT_STALLED : progress;
	progress = result == true ? REPLACEMENT_READY : REPLACEMENT_NONE;
	if (progress == REPLACEMENT_NONE)
		report_failure();
	for (int i = 0; progress == REPLACEMENT_READY && i < shared->message_count; i++)
	{
		ErrorData message = saved_message_to_error(&shared->messages[i]);

		ThrowErrorData(&message);
	}
	return progress;
}

/* Cancel the making of a ring, or remove one that is ready but not adopted yet. */
void
replacement_cancel(void)
{
	if (replacement_poll() == REPLACEMENT_READY)
	{
		file = shared->file;
		(void) errand_finish(errand_start(remove_file, true), 1);
	}
	else if (progress == REPLACEMENT_BEING_MADE)
		errand_cancel(&create_errand);
	if (progress != REPLACEMENT_NONE)
		ring_lock_release();
	progress = REPLACEMENT_NONE;
}

/*
 * Switch to the new ring.  Returns false if an errand is stalled on the old ring, and has not
 * been cancelled yet.
 */
bool
replacement_adopt(void)
{
	if (!health_block_errands())
		return false;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	ring_setup_publish(&shared->file);
	LWLockRelease(nvwal_state_lock);
	health_allow_errands();
	progress = REPLACEMENT_NONE;
	return true;
}
