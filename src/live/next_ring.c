/*-------------------------------------------------------------------------
 *
 * next_ring.c
 *	  Remove a block ring and make the next, while the server runs.
 *
 * Only the watchdog does this, and lifecycle/replace.c says when.  Either device may hang, so both
 * steps are errands.  Making a large ring takes long, so the watchdog goes on meanwhile, and polls.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "live/errand.h"
#include "live/live.h"
#include "live/make_ring.h"
#include "live/ring_lock.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "settings/settings.h"
#include "utils/guc.h"

#define MAX_MESSAGES 8

/* How long the device may take to answer at all, and to take a whole ring, without a warning. */
#define ANSWER_SECONDS 2
#define FILL_SECONDS(megabytes) (10 + (megabytes) / 16)

/* What the errand would have logged. */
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
	volatile bool has_answered;
	RingFile file;
	int message_count;
	Message messages[MAX_MESSAGES];
} * shared;

/* The file that an errand works on.  It must be private, as a stuck errand outlasts that ring. */
static RingFile file;

static NextRing progress;
static Errand maker;
static ControlFileData *control;
static uint64 begun_at;

void
nextring_share(void)
{
	shared = errand_share(sizeof(*shared));
}

/* Do the settings ask for another ring than was last tried for? */
bool
nextring_settings_have_changed(void)
{
	return strncmp(nvwal_shared->directory, settings.enabled ? settings.directory : "",
				   MAXPGPATH - 1) != 0 ||
		   nvwal_shared->size_mb != settings.size_mb;
}

void
nextring_note_settings(void)
{
	strlcpy(nvwal_shared->directory, settings.enabled ? settings.directory : "", MAXPGPATH);
	nvwal_shared->size_mb = settings.size_mb;
}

/* An errand.  Returns 0 if the ring is gone for good, or an errno. */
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
 * Let go of a ring that has been given up, and remove its file if that works.  Otherwise the note
 * that it is spent stays, and the file is removed when a ring is next made beside it.
 */
void
nextring_remove_old(void)
{
	int result;

	file = *nvwal_file;
	result = errand_finish(errand_start(remove_file, true), 1);
	ringlock_release();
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
keep_message(ErrorData *error)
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
recall_message(Message *message)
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

/* An errand.  It enters the data directory only once the ring's device has answered. */
static int
make_file(void)
{
	char *directory;

	HOLD_INTERRUPTS();
	PG_exception_stack = NULL;
	log_min_messages = WARNING;
	emit_log_hook = keep_message;

	directory = directory_prepare();
	shared->has_answered = true;
	if (chdir(DataDir) != 0)
		file_error("enter", DataDir);
	unused_rings_tidy(directory, control);
	if (chdir("/") != 0)
		file_error("enter", "/");

	file.path[0] = '\0';
	errand_on_cancel = unlink_file;
	makering_create(&file, directory, control);
	shared->file = file;
	return true;
}

/* There is no ring.  Begin to make one, as the settings say. */
void
nextring_begin(void)
{
	bool crc_ok;

	/* A cancelled errand may have got as far as handing its ring over. */
	ringlock_release();
	memset(shared, 0, sizeof(*shared));

	/* A checkpoint holds this lock while it writes the file. */
	LWLockAcquire(ControlFileLock, LW_SHARED);
	control = get_controlfile(DataDir, &crc_ok);
	LWLockRelease(ControlFileLock);
	maker = crc_ok ? errand_start(make_file, false) : (Errand){.pid = -1};
	pfree(control);
	begun_at = timer_now();
	progress = NEXT_RING_BEING_MADE;
}

static void
report_failure(void)
{
	ErrorData error = {.message =
						   "the process that was to make a ring could not start, or was killed",
					   .saved_errno = ECANCELED};

	if (shared->message_count > 0 && shared->messages[shared->message_count - 1].elevel >= ERROR)
		error = recall_message(&shared->messages[shared->message_count - 1]);
	makering_report_failure(&error);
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
	makering_report_stall(seconds);
	return true;
}

/* See how the making of a ring is going.  After a failure there is none. */
NextRing
nextring_poll(void)
{
	int result;

	errand_collect_cancelled();
	if (progress != NEXT_RING_BEING_MADE)
		return progress;
	result = errand_await(&maker, 0);
	if (result == ERRAND_STUCK)
		return report_if_overdue() ? NEXT_RING_STALLED : progress;
	progress = result == true ? NEXT_RING_READY : NEXT_RING_NONE;
	if (progress == NEXT_RING_NONE)
		report_failure();
	for (int i = 0; progress == NEXT_RING_READY && i < shared->message_count; i++)
	{
		ErrorData message = recall_message(&shared->messages[i]);

		ThrowErrorData(&message);
	}
	return progress;
}

/* Do without the ring that is being made, or is ready. */
void
nextring_cancel(void)
{
	if (nextring_poll() == NEXT_RING_READY)
	{
		file = shared->file;
		(void) errand_finish(errand_start(remove_file, true), 1);
	}
	else if (progress == NEXT_RING_BEING_MADE)
		errand_cancel(&maker);
	if (progress != NEXT_RING_NONE)
		ringlock_release();
	progress = NEXT_RING_NONE;
}

/* Switch to the new ring.  Returns false if an errand is still busy with the old one. */
bool
nextring_adopt(void)
{
	if (!health_block_errands())
		return false;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	makering_publish(&shared->file);
	LWLockRelease(nvwal_state_lock);
	health_allow_errands();
	progress = NEXT_RING_NONE;
	return true;
}
