/*-------------------------------------------------------------------------
 *
 * ring_setup.c
 *	  Create a ring file and make it the server's ring, or report why that failed.
 *
 * These are the steps that first_ring.c and replacement.c share.  The first is the postmaster's
 * code for the ring that a server starts with.  The second is the watchdog's, for later block
 * rings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "port/server.h"
#include "ring/create.h"
#include "running/internal.h"
#include "running/running.h"
#include "settings/settings.h"

/* Create an empty ring with a new nonce, and have the server hold its lock. */
void
ring_setup_create(RingFile *file, const char *directory, const ControlFileData *control)
{
	RingHeader header = {
		.system_identifier = control->system_identifier,
		.size = (uint64) settings.size_mb << 20,
		.page_size = XLOG_BLCKSZ,
		.segment_size = control->xlog_seg_size,
	};
	Ring ring = nvwal_ring;

	if (!header_identify_file(DataDir, &header.owner))
		file_error("stat", DataDir);

	/*
	 * Avoid pg_strong_random().  We may be in a forked child (see errand.c), which has a copy of
	 * its parent's OpenSSL state.
	 */
	if (getentropy(&header.nonce, sizeof(header.nonce)) != 0)
		ereport(FATAL, errmsg("could not generate a nonce for the ring: %m"));

	/* Have it begin with a letter, so that it needs no quotes in postgresql.conf. */
	header.nonce |= UINT64CONST(0xA) << 60;

	ring.writer = settings.writer;
	create_ring_file(file, directory, &header, &ring, !server->has_hook);
	if (!ring_lock_hold(file->fd))
	{
		const int failure = errno;

		ring.writer->close(&ring);
		(void) unlink(file->path);
		ringfile_close(file);
		errno = failure;

		/* The lock is held through a socket: see ring_lock.c. */
		ereport(ERROR, errcode_for_socket_access(),
				errmsg("could not hold the lock of ring file \"%s\": %m", file->path));
	}
	ringfile_close(file);
	nvwal_ring = ring;
}

/*
 * Make this file the server's ring, in STATE_WAITING: it is not active yet.  No errand (see
 * errand.c) may be using the old ring, except one that has been cancelled.
 */
void
ring_setup_publish(const RingFile *file)
{
	if (nvwal_ring.writer->adopt != NULL)
		nvwal_ring.writer->adopt(&nvwal_ring);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	*nvwal_file = *file;
	nvwal_shared->failure[0] = '\0';
	pg_write_barrier();
	pg_atomic_write_u64(&nvwal_shared->nonce, file->header.nonce);
	pg_atomic_write_membarrier_u32(&nvwal_shared->state, STATE_WAITING);
	LWLockRelease(nvwal_copy_lock);

	ereport(LOG,
			errmsg("nvwal uses ring file \"%s\": %d MB, medium %s, mode %s", file->path,
				   (int) (file->header.size >> 20), settings.medium->name, settings.writer->mode));
}

/*
 * Warn that the server goes on without a ring, unless the last warning had the same "cause".
 * Every user can read the cause in nvwal_status, so it must not contain a path.
 */
static void
report_no_ring(const ErrorData *error, const char *cause)
{
	if (strcmp(cause, nvwal_shared->failure) == 0)
		return;
	ereport(WARNING, errcode(error->sqlerrcode), errmsg_internal("%s", error->message),
			errdetail("%s%sThe server runs without a ring, so commits wait for fsync.  %s",
					  error->detail ? error->detail : "", error->detail ? "  " : "",
					  settings.ring_is_replaceable ? "nvwal makes one as soon as it can." :
													 "It takes a restart to make one."),
			error->hint ? errhint("%s", error->hint) : 0);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	strlcpy(nvwal_shared->failure, cause, sizeof(nvwal_shared->failure));
	LWLockRelease(nvwal_copy_lock);
}

/* Warn of an error that kept a ring from being made, and give nvwal_status its cause. */
void
ring_setup_report_failure(const ErrorData *error)
{
	char cause[sizeof(nvwal_shared->failure)];

	snprintf(cause, sizeof(cause), "the ring could not be made: %s", strerror(error->saved_errno));
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		report_no_ring(error, "nvwal.directory is not on nvwal.medium");
	else if (error->sqlerrcode == ERRCODE_INVALID_PARAMETER_VALUE ||
			 error->sqlerrcode == ERRCODE_NAME_TOO_LONG)
		report_no_ring(error, "nvwal.directory is not a valid place for a ring");
	else
		report_no_ring(error, error->saved_errno == ENOENT ? "nvwal.directory is missing" : cause);
}

/* Warn that there is no ring because its device has not answered for this long. */
void
ring_setup_report_stall(int seconds)
{
	char message[MAXPGPATH + 64];
	char detail[64];
	const ErrorData error = {.sqlerrcode = ERRCODE_WARNING,
							 .message = message,
							 .detail = detail,
							 .hint = "Check the device, and whether its filesystem is frozen."};

	snprintf(message, sizeof(message), "the device of ring directory \"%s\" is stalled",
			 settings.directory);
	snprintf(detail, sizeof(detail), "It has not answered for %d seconds.", seconds);
	report_no_ring(&error, DEVICE_IS_STALLED);
}
