/*-------------------------------------------------------------------------
 *
 * new_ring.c
 *	  Make this run's ring, or do without, and let go of it at the end.
 *
 * There is one ring per lifetime of shared memory.  The postmaster maps it, and
 * its children inherit the mapping and with it the flock, which is therefore
 * held for exactly as long as anyone could still store to the ring.
 *
 * Only a wrong setting stops the start for the new ring's sake.  If its device is full,
 * failing or stalled, the server runs without one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "live/errand.h"
#include "live/live.h"
#include "live/writer_support.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/server.h"
#include "port/sigbus.h"
#include "postmaster/syslogger.h"
#include "recovery/marker.h"
#include "recovery/pending_notes.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"
#include "ring/create.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"

/* How long a start or a stop waits for the ring's device to answer. */
#define PATIENCE_SECONDS 10

#define WITHOUT_RING \
	"The server starts without a ring, so commits wait for fsync until it is restarted."

char newring_failure[128];
bool newring_was_stalled;

/*
 * The log collector inherits the ring as all children do, but outlives shared memory, and even
 * the postmaster.  So it would keep the old ring locked, and its blocks allocated.
 *
 * The first collector closes the ring as it is forked.  Nothing tells the fork of a later one from
 * any other.  For that, this descriptor shares the collector's lock, and lets us undo both.
 */
static int collector_fd = -1;
static bool collector_was_forked;

/*
 * This runs after each fork().  Core creates the collector's pipe just before it forks the first
 * collector, so the first child that inherits the pipe is that collector.
 */
static void
note_fork(void)
{
	collector_was_forked = syslogPipe[0] >= 0 || collector_was_forked;
}

static void
close_ring(void)
{
	nvwal_ring.writer->close(&nvwal_ring);
	nvwal_ring.writer = NULL;
	ringfile_close(&nvwal_file);
}

static void
close_ring_in_first_collector(void)
{
	if (!collector_was_forked && syslogPipe[0] >= 0 && nvwal_ring.writer != NULL)
		close_ring();
	note_fork();
}

/* Is no other process left that could write to the ring?  The log collector has detached. */
static bool
is_last_process(void)
{
	struct shmid_ds segment;

	return shmctl(shmget((key_t) UsedShmemSegID, 0, 0), IPC_STAT, &segment) == 0 &&
		   segment.shm_nattch == 1;
}

/* An errand that was left behind shares the lock too, and may write until it has ended. */
static void
unlock_for_collector(int patience_ms)
{
	if (collector_fd < 0)
		return;
	for (; health_last_errand != 0 && !errand_is_dead(health_last_errand); patience_ms -= 10)
	{
		if (patience_ms <= 0)
			return;
		pg_usleep(10000L);
	}
	(void) flock(collector_fd, LOCK_UN);
}

/* Once the old ring is applied and unlinked, free the blocks that a collector keeps allocated. */
static void
free_space_for_collector(void)
{
	struct stat st;

	if (collector_fd < 0)
		return;
	if (fstat(collector_fd, &st) == 0 && st.st_nlink == 0 && ftruncate(collector_fd, 0) != 0)
		ereport(LOG, errcode_for_file_access(), errmsg("could not truncate the old ring file: %m"));
	close(collector_fd);
	collector_fd = -1;
}

/* The watchdog removes the marker at a clean stop, unless it was being restarted just then. */
static void
unbind_after_clean_stop(void)
{
	bool crc_ok;

	if (!marker_names(".", nvwal_file.header.nonce) ||
		get_controlfile(".", &crc_ok)->state != DB_SHUTDOWNED || !crc_ok)
		return;
	note_spent(nvwal_file.header.nonce);
	marker_remove();
}

static bool has_marker;
static bool ring_is_spent;

/* An errand.  Returns 0 if the ring is gone for good, EEXIST if it is still needed, or an errno. */
static int
remove_ring(void)
{
	ringfile_open(&nvwal_file, pstrdup(nvwal_file.path));
	touch_file(nvwal_file.fd);
	if (ring_is_spent)
		return unlink(nvwal_file.path) == 0 && ringfile_sync_name(&nvwal_file) ? 0 : errno;
	if (has_marker)
		return EEXIST;
	ringfile_lock(&nvwal_file, true);
	if (!ringfile_is_empty(&nvwal_file))
		return EEXIST;
	return unlink(nvwal_file.path) == 0 ? 0 : errno;
}

/*
 * The postmaster is done with shared memory.  After a crash that is not to be
 * trusted, so the files alone say whether the ring is still needed.
 */
static void
release_ring(int code, Datum arg)
{
	int result;

	if (Logging_collector && is_last_process())
		collector_fd = fcntl(nvwal_file.fd, F_DUPFD_CLOEXEC, 0);
	unlock_for_collector(0);
	close_ring();

	unbind_after_clean_stop();
	has_marker = marker_exists();
	ring_is_spent = !has_marker && note_is_spent(nvwal_file.header.nonce);
	result = errand_run(remove_ring, PATIENCE_SECONDS);
	errno = result;
	if (result == 0 && ring_is_spent)
		note_forget_spent(nvwal_file.header.nonce);
	else if (result > 0 && result != EEXIST && result != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", nvwal_file.path));
}

static void
create_ring(const char *directory, const ControlFileData *control)
{
	RingHeader header = {
		.system_identifier = control->system_identifier,
		.size = (uint64) settings.size_mb << 20,
		.page_size = XLOG_BLCKSZ,
		.segment_size = control->xlog_seg_size,
	};
	Ring ring = {.store = settings.medium->store,
				 .writer = settings.writer,
				 .host = &ring_host,
				 .size = header.size};

	if (!ring_owner_of(".", &header.owner))
		file_error("stat", DataDir);
	if (!pg_strong_random(&header.nonce, sizeof(header.nonce)))
		ereport(FATAL, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a nonce for the ring"));

	/* Have it begin with a letter, so that it needs no quotes in postgresql.conf. */
	header.nonce |= UINT64CONST(0xA) << 60;

	leftovers_tidy(directory, control);
	free_space_for_collector();
	ringfile_create(&nvwal_file, directory, &header, &ring, !server->has_hook);
	nvwal_ring = ring;
	segment_setup.ring_path = settings.writer->is_buffers ? nvwal_file.path : NULL;
	on_shmem_exit(release_ring, 0);
	if (Logging_collector && syslogPipe[0] < 0)
		(void) pthread_atfork(NULL, note_fork, close_ring_in_first_collector);
	sigbus_watch(MAPPING_RING, nvwal_ring.base, nvwal_ring.length, nvwal_file.path);

	ereport(LOG, errmsg("nvwal uses ring file \"%s\": %d MB, medium %s, mode %s", nvwal_file.path,
						settings.size_mb, settings.medium->name, settings.writer->mode));
}

/* Whether the write works is for later. */
static bool
write_in(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_WRONLY | O_DSYNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
	bool written = fd >= 0 && write(fd, "", 1) == 1;

	if (fd >= 0)
		close(fd);
	return written;
}

/* For an errand, whose working directory is not the data directory. */
static const char *
absolute_directory(void)
{
	return is_absolute_path(settings.directory) ? settings.directory :
												  psprintf("%s/%s", DataDir, settings.directory);
}

/*
 * note_is_spent(), for an errand.  It enters the data directory only for a moment, because it
 * would keep that volume from being unmounted if it got stuck there.
 */
static bool
is_spent(uint64 nonce)
{
	bool spent = chdir(DataDir) == 0 && note_is_spent(nonce);

	return chdir("/") == 0 && spent;
}

/* An errand. */
static int
try_device(void)
{
	return write_in(absolute_directory());
}

/* A crash has left commits in the marker's ring, and perhaps a write on its way there. */
static bool
await_old_ring(void)
{
	char directory[MAXPGPATH];
	Marker marker;

	if (marker_read(&marker) != MARKER_OK)
		return false;
	ereport(WARNING, errmsg("the start waits for the device of ring file \"%s\"", marker.ring_path),
			errdetail("The last commits may be only in that ring."),
			errhint("Check the device, and whether its filesystem is frozen."));
	path_parent(marker.ring_path, directory);
	(void) write_in(directory);
	return true;
}

/* An errand that reads what a start would.  A frozen filesystem can still be read. */
static int
read_rings(void)
{
	int count;
	RingEntry *entries = ringfile_list(absolute_directory(), &count);

	for (int i = 0; i < count; i++)
		if (!entries[i].orphan && !is_spent(entries[i].nonce))
		{
			RingFile file;

			ringfile_open(&file, entries[i].path);
			ringfile_lock(&file, false);
			ringfile_close(&file);
		}
	return count;
}

bool
newring_directory_is_readable(void)
{
	return errand_run(read_rings, PATIENCE_SECONDS) != ERRAND_STUCK;
}

/* If not, the server starts without a ring. */
bool
newring_device_answers(void)
{
	if (errand_run(try_device, PATIENCE_SECONDS) != ERRAND_STUCK ||
		(await_old_ring() && errand_run(try_device, PATIENCE_SECONDS) != ERRAND_STUCK))
	{
		unlock_for_collector(PATIENCE_SECONDS * 1000);
		return true;
	}
	ereport(WARNING, errmsg("the device of ring directory \"%s\" is stalled", settings.directory),
			errdetail("It has not answered for %d seconds.  " WITHOUT_RING, PATIENCE_SECONDS),
			errhint("Check the device, and whether its filesystem is frozen."));
	strlcpy(newring_failure, "the ring's device was stalled at the start", sizeof(newring_failure));
	return false;
}

/* While nvwal is switched off, its device may be missing, and its mount point anyone's. */
static bool
stops_start(const ErrorData *error)
{
	const bool enabled = settings.enabled;

	switch (error->sqlerrcode)
	{
		case ERRCODE_INVALID_PARAMETER_VALUE:
		case ERRCODE_NAME_TOO_LONG:
			return true;
		case ERRCODE_DISK_FULL:
			return false;
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
			return enabled;
		default:
			return enabled && (error->saved_errno == ENOENT || error->saved_errno == ENOTDIR ||
							   error->saved_errno == EACCES || error->saved_errno == EPERM ||
							   error->saved_errno == ELOOP || error->saved_errno == ENAMETOOLONG);
	}
}

/* In PG_CATCH(), with no lock held: stop the start, or warn that it goes on without a ring. */
static void
do_without_ring(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (stops_start(error))
		PG_RE_THROW();
	FlushErrorState();
	ereport(WARNING, errcode(error->sqlerrcode), errmsg_internal("%s", error->message),
			errdetail("%s%s" WITHOUT_RING, error->detail ? error->detail : "",
					  error->detail ? "  " : ""),
			error->hint ? errhint("%s", error->hint) : 0);
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		strlcpy(newring_failure, "nvwal.medium could not be used at the start",
				sizeof(newring_failure));
	else if (error->saved_errno == ENOENT)
		strlcpy(newring_failure, "nvwal.directory was missing at the start",
				sizeof(newring_failure));
	else
		snprintf(newring_failure, sizeof(newring_failure),
				 "the ring could not be made at the start: %s", strerror(error->saved_errno));
	FreeErrorData(error);
}

/* Return the directory for the new ring, or NULL if there is to be none. */
char *
newring_directory(void)
{
	MemoryContext context = CurrentMemoryContext;
	char *volatile directory = NULL;

	PG_TRY();
	{
		directory = directory_prepare();
	}
	PG_CATCH();
	{
		do_without_ring(context);
	}
	PG_END_TRY();
	return directory;
}

/* Leaves nvwal_ring without a writer if there is to be none. */
void
newring_create(const char *directory, const ControlFileData *control)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		create_ring(directory, control);
	}
	PG_CATCH();
	{
		do_without_ring(context);
	}
	PG_END_TRY();
}
