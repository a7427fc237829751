/*-------------------------------------------------------------------------
 *
 * startup.c
 *	  Settle the old ring and make the new one, as shared memory is created.
 *
 * There is one ring per lifetime of shared memory.  The postmaster maps it, and
 * its children inherit the mapping and with it the flock, which is therefore
 * held for exactly as long as anyone could still store to the ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/sigbus.h"
#include "port/version.h"
#include "recovery/leftovers.h"
#include "recovery/refusal.h"
#include "recovery/settle.h"
#include "ring/contents.h"
#include "ring/create.h"
#include "segment/segcheck.h"
#include "server/directory.h"
#include "server/earlylog.h"
#include "server/host.h"
#include "server/repair.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "server/startup.h"
#include "storage/ipc.h"

StartReport nvwal_start_report;

/* Let go of the ring, or the log collector would pin it across a restart. */
void
startup_detach(void)
{
	if (nvwal_ring.writer == NULL)
		return;
	nvwal_ring.writer->close(&nvwal_ring);
	nvwal_ring.writer = NULL;
	ringfile_close(&nvwal_file);
}

/*
 * The postmaster is done with shared memory.  After a crash that is not to be
 * trusted, so the files alone say whether the ring is still needed.
 */
static void
release_ring(int code, Datum arg)
{
	touch_file(nvwal_file.fd);
	startup_detach();
	if (path_exists(MARKER_DIR))
		return;
	ringfile_open(&nvwal_file, pstrdup(nvwal_file.path));
	ringfile_lock(&nvwal_file, true);
	if (ringfile_is_empty(&nvwal_file))
		ringfile_remove(&nvwal_file);
	ringfile_close(&nvwal_file);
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

	if (!ring_owner_of(".", &header.owner))
		file_error("stat", DataDir);
	while (header.nonce == 0)
		if (!pg_strong_random(&header.nonce, sizeof(header.nonce)))
			ereport(FATAL, errcode(ERRCODE_INTERNAL_ERROR),
					errmsg("could not generate a nonce for the ring"));

	nvwal_ring = (Ring){.store = settings.medium->store,
						.writer = settings.writer,
						.host = &ring_host,
						.size = header.size};
	ringfile_create(&nvwal_file, directory, &header, &nvwal_ring);
	segment_setup.ring_path = settings.writer->is_buffers ? nvwal_file.path : NULL;
	on_shmem_exit(release_ring, 0);
	sigbus_watch(MAPPING_RING, nvwal_ring.base, nvwal_ring.length, nvwal_file.path);

	ereport(LOG, errmsg("nvwal uses ring file \"%s\": %d MB, medium %s, mode %s", nvwal_file.path,
						settings.size_mb, settings.medium->name, settings.writer->mode));
}

static void
report_outcome(const Binding *binding)
{
	if (action_applies(binding->action))
	{
		nvwal_start_report.recovered_from = binding->ring.start;
		nvwal_start_report.recovered_to = binding->ring.end;
	}
	else if (binding->action == ACTION_DISCARD)
		nvwal_start_report.discarded_nonce = binding->nonce;
}

char *
startup_shmem_init(const ControlFileData *control)
{
	Cluster cluster = {
		.control = control,
		.starting = true,
		.single_user = !IsPostmasterEnvironment,
		.has_conninfo = PrimaryConnInfo[0] != '\0',
		.ring_directory = settings.directory[0] ? make_absolute_path(settings.directory) : NULL,
		.discard_nonce = settings.discard_nonce,
		.archiving = control->state == DB_IN_ARCHIVE_RECOVERY ?
						 XLogArchiveMode == ARCHIVE_MODE_ALWAYS :
						 XLogArchiveMode != ARCHIVE_MODE_OFF,
	};
	Binding binding;
	char *directory = NULL;

	earlylog_record(true);
	if (IsPostmasterEnvironment)
		ereport(LOG, errmsg("starting nvwal %s", NVWAL_VERSION));

	/* Whatever can be refused is, before anything changes. */
	binding_examine(&binding, &cluster);
	if (action_refuses(binding.action))
		binding_refuse(&binding, FATAL);
	if (settings.wants_ring)
		directory = directory_prepare();
	segcheck_settings(&segment_setup);

	binding_settle(&binding);
	ringfile_close(&binding.ring);
	free(unconstify(char *, cluster.ring_directory));
	nvwal_start_report = (StartReport){0};
	report_outcome(&binding);
	repair_begin(control);

	if (directory != NULL)
	{
		leftovers_tidy(directory);
		create_ring(directory, control);
		pfree(directory);
	}
	earlylog_record(false);
	if (settings.buffer_pages == 0)
		return NULL;
	return settings.writer->is_buffers ? nvwal_ring.data : shmem_allocate_buffers();
}
