/*-------------------------------------------------------------------------
 *
 * drain.c
 *	  The drain and discard commands: end a stopped cluster's dependence on its ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"
#include "recovery/recovery.h"

static void
refuse_running(const char *detail)
{
	ereport(FATAL, errmsg("the server is running"), errdetail("%s", detail),
			errhint("Stop it first.  A running server drains with \"SELECT nvwal_drain()\"."));
}

/*
 * Is the ring locked by a server that runs in this data directory?  That server may be in another
 * container, with other pids and paths, so compare the directory's inode and time of birth.  A
 * snapshot has the same ones, but a backup_label shows that this directory is only a backup.
 */
static bool
ring_is_in_use_here(const RingFile *ring)
{
	PathIdentity here;

	return ring->condition == RING_LOCKED && ring->has_header && header_identify_file(".", &here) &&
		   here.inode == ring->header.owner.inode &&
		   here.birth_time == ring->header.owner.birth_time && !path_exists(BACKUP_LABEL_FILE);
}

static void
preview(const ClusterState *state)
{
	if (state->action == ACTION_DISCARD)
		discard_preview(state);
	else if (state->action == ACTION_APPLY || state->continuing_count > 0)
		printf("The ring is intact, so it would be drained and nothing would be lost.\n");
	else
		printf("No commits are in a ring that this cluster needs, so nothing would be lost.\n");
	printf("Nothing was changed.\n");
}

/* The drain and discard commands, which differ in what loss the operator accepts. */
static int
drain_or_discard(const Options *options, bool discard)
{
	Cluster cluster = cluster_enter(options, false);
	ClusterState state;
	struct stat st;
	long pid = cluster_server_pid();

	if (stat(".", &st) != 0 || st.st_uid != geteuid())
		ereport(FATAL, errmsg("only the owner of the data directory can change it"),
				errhint("Run pg_nvwal as the user that runs the server."));
	if (pid != 0)
		refuse_running(psprintf("Its pid is %ld.", pid));
	if (discard)
		cluster.consent = options->force	   ? CONSENT_FORCE :
						  options->accept_loss ? CONSENT_LOSS :
												 CONSENT_IF_NO_OTHER_COPY;
	recovery_examine(&state, &cluster);

	if (ring_is_in_use_here(&state.ring))
		refuse_running(
			"A process holds the lock of its ring.  If this is a snapshot of a running server, use \"nvwal.discard_ring\".");
	if (state.action == ACTION_DISCARD && !discard && state_ring_is_volatile(&state))
		ereport(FATAL,
				errmsg("volatile ring file \"%s\" is gone, so there is nothing to drain",
					   state.ring.path),
				errhint("Accept the loss of the last commits with \"pg_nvwal discard\"."));

	if (cluster_may_have_missed_a_ring(&state))
		ereport(FATAL, errmsg(MISSED_RING_MESSAGE), errhint(MISSED_RING_HINT));
	if (options->ring_file != NULL && state.action != ACTION_APPLY &&
		state.action != ACTION_REFUSE && state.continuing_count == 0)
		ereport(FATAL, errmsg("cannot apply ring file \"%s\"", options->ring_file),
				errdetail("%s",
						  state.ring.condition != RING_OK ?
							  state.ring.problem :
							  "The data directory was restored, reset or has gone on, and the ring does not continue its pg_wal."),
				errhint(
					"For a restore, first copy the segments that were not archived into pg_wal."));
	if (options->dry_run && state.action != ACTION_REFUSE)
	{
		preview(&state);
		return EXIT_OK;
	}

	recovery_carry_out(&state);
	if (discard && state.action == ACTION_APPLY)
		printf("The ring was intact, so it was drained and nothing was lost.\n");
	printf("No commits are in a ring%s.\n",
		   state.action == ACTION_START && state.continuing_count == 0 ? "" : " now");
	if (state_needs_new_timeline(&state))
		printf("Start this cluster with nvwal, so that its new WAL is on a new timeline.\n");
	return EXIT_OK;
}

int
drain_command(const Options *options)
{
	return drain_or_discard(options, false);
}

/* "pg_nvwal discard" drains a ring that is intact, unless it is forced. */
int
discard_command(const Options *options)
{
	return drain_or_discard(options, true);
}
