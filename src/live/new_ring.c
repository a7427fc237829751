/*-------------------------------------------------------------------------
 *
 * new_ring.c
 *	  Make the first ring of a run, or do without, and let go of the last at the end.
 *
 * The postmaster does both, once for each lifetime of shared memory.  Its children inherit the
 * ring's lock, and the mapping of a flat ring.
 *
 * Only a value that is wrong by itself stops the start for the new ring's sake.  If the directory
 * is missing or on the wrong medium, or its device is full, failing or stalled, the server runs
 * without a ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "live/collector.h"
#include "live/errand.h"
#include "live/live.h"
#include "live/make_ring.h"
#include "live/ring_lock.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/sigbus.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "storage/ipc.h"

/* How long a start or a stop waits for the ring's device to answer. */
#define PATIENCE_SECONDS 10

bool newring_was_stalled;

/*
 * Is this a restart after a backend's crash?  A bad nvwal.directory has then come with a reload,
 * and must not keep the server down.
 */
static bool is_restart;

/* The watchdog removes the marker at a clean stop, unless it was being restarted just then. */
static void
unbind_after_clean_stop(void)
{
	bool crc_ok;

	if (!marker_names(".", nvwal_file->header.nonce) ||
		get_controlfile(".", &crc_ok)->state != DB_SHUTDOWNED || !crc_ok)
		return;
	note_spent(nvwal_file->header.nonce);
	marker_remove();
}

static bool has_marker;
static bool ring_is_spent;

static void
unlink_ring(void)
{
	(void) unlink(nvwal_file->path);
}

/* An errand.  Returns 0 if the ring is gone for good, EEXIST if it is still needed, or an errno. */
static int
remove_ring(void)
{
	RingFile file;

	if (ring_is_spent)
		errand_on_cancel = unlink_ring;
	ringfile_open(&file, nvwal_file->path);
	touch_file(file.fd);
	if (ring_is_spent)
		return unlink(file.path) == 0 && ringfile_sync_name(&file) ? 0 : errno;
	if (has_marker)
		return EEXIST;
	ringfile_lock(&file, true);
	if (!ringfile_is_empty(&file))
		return EEXIST;
	return unlink(file.path) == 0 ? 0 : errno;
}

/*
 * The postmaster is done with shared memory.  After a crash that is not to be
 * trusted, so the files alone say whether the ring is still needed.
 */
static void
release_ring(int code, Datum arg)
{
	int result;

	collector_take_ring_away();
	ringlock_close();
	if (nvwal_ring.writer != NULL)
		nvwal_ring.writer->close(&nvwal_ring);
	nvwal_ring.writer = NULL;
	if (ring_nonce() == 0)
		return;

	unbind_after_clean_stop();
	has_marker = marker_exists();
	ring_is_spent = !has_marker && note_is_spent(ring_nonce());
	result = errand_run(remove_ring, PATIENCE_SECONDS);
	errno = result;
	if (result == 0 && ring_is_spent)
		note_forget_spent(ring_nonce());
	else if (result > 0 && result != EEXIST && result != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", nvwal_file->path));
}

/* This only tests that the device answers.  Errors are reported when the ring is created. */
static bool
write_in(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_WRONLY | O_DSYNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
	bool written = fd >= 0 && write(fd, "", 1) == 1;

	if (fd >= 0)
		close(fd);
	return written;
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
	return write_in(directory_absolute(settings.directory));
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
	RingEntry *entries = ringfile_list(directory_absolute(settings.directory), &count);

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
		return true;
	makering_report_stall(PATIENCE_SECONDS);
	return false;
}

/* In PG_CATCH(), with no lock held: stop the start, or warn that it goes on without a ring. */
static void
do_without_ring(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (!is_restart && (error->sqlerrcode == ERRCODE_INVALID_PARAMETER_VALUE ||
						error->sqlerrcode == ERRCODE_NAME_TOO_LONG))
		PG_RE_THROW();
	FlushErrorState();
	makering_report_failure(error);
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

static void
create_first_ring(const char *directory, const ControlFileData *control)
{
	RingFile file;

	unused_rings_tidy(directory, control);
	collector_free_space();
	if (settings.ring_is_replaceable && !settings.enabled)
		return;
	makering_create(&file, directory, control);
	makering_publish(&file);
	segment_setup.ring_path = settings.writer->is_buffers ? nvwal_file->path : NULL;
	sigbus_watch(MAPPING_RING, nvwal_ring.base, nvwal_ring.length, nvwal_file->path);
}

/* Called if the settings ask for a ring.  There is none if "directory" is NULL. */
void
newring_create(const char *directory, const ControlFileData *control)
{
	MemoryContext context = CurrentMemoryContext;

	ringlock_open();
	on_shmem_exit(release_ring, 0);
	collector_watch_forks();
	nextring_note_settings();
	if (settings.ring_is_replaceable)
		nvwal_ring.writer = settings.writer;

	PG_TRY();
	{
		if (directory != NULL)
			create_first_ring(directory, control);
	}
	PG_CATCH();
	{
		do_without_ring(context);
	}
	PG_END_TRY();
	is_restart = true;
}
