/*-------------------------------------------------------------------------
 *
 * first_ring.c
 *	  Make the ring that a server starts with, and at a stop remove it unless it is needed.
 *
 * The postmaster does both, once for each lifetime of shared memory, so also around a restart
 * after a backend's crash.  Its children inherit the ring's lock, and the mapping of a flat ring.
 * Rings that are made while the server runs are in replacement.c.
 *
 * A setting that is invalid in itself stops the start.  If the directory is missing or on the
 * wrong medium, or its device is full, failing or stalled, the server runs without a ring.  But if
 * the device is stalled and a marker names the last run's ring, the start first waits for that
 * ring's device, with no timeout.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/sigbus.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"
#include "ring/filesystem.h"
#include "running/errand.h"
#include "running/internal.h"
#include "running/running.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "storage/ipc.h"

/* How long a start or a stop waits for the ring's device to answer. */
#define DEVICE_TIMEOUT_SECONDS 10

/* Did the ring's device fail to answer when the server started? */
bool first_ring_device_was_stalled;

/*
 * Is this a restart after a backend's crash?  If so, an invalid nvwal.directory must have been
 * set by a reload, and must not keep the server down.
 */
static bool is_restart;

/*
 * Remove the marker if the server has shut down cleanly.  The watchdog normally does that, but it
 * may have been waiting to be restarted just then.
 */
static void
remove_marker_after_clean_stop(void)
{
	bool crc_ok;

	if (!marker_names(".", nvwal_file->header.nonce) ||
		get_controlfile(".", &crc_ok)->state != DB_SHUTDOWNED || !crc_ok)
		return;
	note_mark_spent(nvwal_file->header.nonce);
	marker_remove();
}

/* The arguments of remove_ring(). */
static bool has_marker;
static bool ring_is_spent;

static void
unlink_ring(void)
{
	(void) unlink(nvwal_file->path);
}

/*
 * An errand: remove the ring's file, unless recovery may need it.  Returns 0 if it was removed,
 * EEXIST if it is still needed, or else an errno.
 */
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
	contents_lock_and_read(&file, true);
	if (!contents_is_empty(&file))
		return EEXIST;
	return unlink(file.path) == 0 ? 0 : errno;
}

/*
 * The postmaster's on_shmem_exit callback: close the ring, and remove it if it is not needed.
 * Shared memory cannot be trusted after a crash, so only the files decide that.
 */
static void
release_ring(int code, Datum arg)
{
	int result;

	log_collector_release_ring_lock();
	ring_lock_close();
	if (nvwal_ring.writer != NULL)
		nvwal_ring.writer->close(&nvwal_ring);
	nvwal_ring.writer = NULL;
	if (ring_nonce() == 0)
		return;

	remove_marker_after_clean_stop();
	has_marker = marker_exists();
	ring_is_spent = !has_marker && note_is_spent(ring_nonce());
	result = errand_run(remove_ring, DEVICE_TIMEOUT_SECONDS);
	errno = result;
	if (result == 0 && ring_is_spent)
		note_forget_spent(ring_nonce());
	else if (result > 0 && result != EEXIST && result != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", nvwal_file->path));
}

/*
 * note_is_spent(), for an errand.  We leave the data directory again at once.  An errand that got
 * stuck on the ring's device with that as its working directory would keep the data volume from
 * being unmounted.
 */
static bool
is_spent(uint64 nonce)
{
	bool spent = chdir(DataDir) == 0 && note_is_spent(nonce);

	return chdir("/") == 0 && spent;
}

/* An errand that tests whether the device answers.  Errors are reported when the ring is made. */
static int
try_device(void)
{
	return filesystem_try_write(directory_absolute(settings.directory));
}

/*
 * If a marker names a ring, wait without a timeout until that ring's device answers, and return
 * true.  The last commits may be only in that ring, and the crashed server may still have a write
 * to it in flight.  Returns false at once if there is no valid marker.
 */
static bool
wait_for_old_ring_device(void)
{
	char directory[MAXPGPATH];
	Marker marker;

	if (marker_read(&marker) != MARKER_OK)
		return false;
	ereport(WARNING, errmsg("the start waits for the device of ring file \"%s\"", marker.ring_path),
			errdetail("The last commits may be only in that ring."),
			errhint("Check the device, and whether its filesystem is frozen."));
	path_parent(marker.ring_path, directory);
	(void) filesystem_try_write(directory);
	return true;
}

/* An errand: read the rings in the directory, as the start is about to. */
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
			contents_lock_and_read(&file, false);
			ringfile_close(&file);
		}
	return count;
}

/* Can the rings be read without hanging?  A frozen filesystem blocks only writes. */
bool
first_ring_directory_is_readable(void)
{
	return errand_run(read_rings, DEVICE_TIMEOUT_SECONDS) != ERRAND_STUCK;
}

/*
 * Does a write to nvwal.directory return in time?  If not, warn that the server starts without a
 * ring.  But if a marker names a ring of the previous run, first wait for that ring's device, for
 * as long as it takes, and try again.
 */
bool
first_ring_device_answers(void)
{
	if (errand_run(try_device, DEVICE_TIMEOUT_SECONDS) != ERRAND_STUCK ||
		(wait_for_old_ring_device() &&
		 errand_run(try_device, DEVICE_TIMEOUT_SECONDS) != ERRAND_STUCK))
		return true;
	ring_setup_report_stall(DEVICE_TIMEOUT_SECONDS);
	return false;
}

/*
 * Handle an error in making the ring: rethrow it if it must stop the start, and otherwise turn it
 * into a warning.  Call this in PG_CATCH(), with no lock held.
 */
static void
handle_ring_error(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (!is_restart && directory_error_stops_start(error->sqlerrcode))
		PG_RE_THROW();
	FlushErrorState();
	ring_setup_report_failure(error);
	FreeErrorData(error);
}

/*
 * Get nvwal.directory ready for a ring, and return its canonical path.  On failure, warn and
 * return NULL, unless the error must stop the start.
 */
char *
first_ring_prepare_directory(void)
{
	MemoryContext context = CurrentMemoryContext;
	char *volatile directory = NULL;

	PG_TRY();
	{
		directory = directory_prepare();
	}
	PG_CATCH();
	{
		handle_ring_error(context);
	}
	PG_END_TRY();
	return directory;
}

/* Clear unused rings out of the directory, and create the new one. */
static void
create_first_ring(const char *directory, const ControlFileData *control)
{
	RingFile file;

	unused_rings_tidy(directory, control);
	log_collector_free_ring_space();

	/*
	 * While nvwal is switched off, make no block ring.  The watchdog can make one later, which it
	 * cannot do for a flat ring.
	 */
	if (settings.ring_is_replaceable && !settings.enabled)
		return;
	ring_setup_create(&file, directory, control);
	ring_setup_publish(&file);
	segment_setup.ring_path = settings.writer->is_buffers ? nvwal_file->path : NULL;
	sigbus_watch(MAPPING_RING, nvwal_ring.base, nvwal_ring.length, nvwal_file->path);
}

/*
 * Prepare this run of the server to have a ring, and create one in "directory" unless that is
 * NULL.  Called only if the settings ask for a ring.
 */
void
first_ring_create(const char *directory, const ControlFileData *control)
{
	MemoryContext context = CurrentMemoryContext;

	ring_lock_open();
	on_shmem_exit(release_ring, 0);
	log_collector_watch_forks();
	replacement_remember_settings();
	if (settings.ring_is_replaceable)
		nvwal_ring.writer = settings.writer;

	PG_TRY();
	{
		if (directory != NULL)
			create_first_ring(directory, control);
	}
	PG_CATCH();
	{
		handle_ring_error(context);
	}
	PG_END_TRY();
	is_restart = true;
}
