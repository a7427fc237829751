/*-------------------------------------------------------------------------
 *
 * refusal.c
 *	  Say why a cluster cannot start, and what the ways out are.
 *
 * The harmless way out comes first.  A discard is never offered for a ring that is likely
 * to be intact, or whose commits are likely to be elsewhere.  docs/runbook.md has an
 * entry for each message.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/refusal.h"

#define SEE_RUNBOOK "see \"Ring lost\" in nvwal's runbook."

/*
 * Build a hint.  "remedy" says how to get the ring back, or is NULL if that cannot be done.  The
 * rest says how to go on without the ring.
 */
static char *
make_hint(const Binding *binding, const char *remedy)
{
	const char *first = remedy != NULL ? psprintf("%s  ", remedy) : "";
	const bool is_under_repair = binding->repair.magic != 0;

	if (binding->evidence.elsewhere == ELSEWHERE_DEVICE)
		return psprintf("%sIf the device is gone for good, " SEE_RUNBOOK, first);
	if (binding->evidence.elsewhere == ELSEWHERE_STANDBYS)
		return psprintf("%s%s  If none can take over, " SEE_RUNBOOK, first,
						is_under_repair ?
							"The synchronous standbys have the last commits." :
							"Promote a synchronous standby, which has the last commits, and start this node with standby.signal and \"primary_conninfo\".");

	if (!is_under_repair && !binding->is_unpatched)
	{
		if (control_is_standby(binding->cluster->control))
			first =
				psprintf("%s%s with standby.signal and \"primary_conninfo\", to stream that WAL again.  ",
						 first, remedy != NULL ? "Otherwise start" : "Start");
		else
			first =
				psprintf("%s%s a standby, and start this node with standby.signal and \"primary_conninfo\", to repair it by streaming.  ",
						 first, remedy != NULL ? "Otherwise promote" : "Promote");
	}

	/* The setting cannot name a ring whose nonce is unknown. */
	return psprintf("%sIf the cluster has no other primary, accept the loss of the last commits with %s.",
					first,
					binding->nonce != 0 ? psprintf("nvwal.discard_ring = '" NONCE_FORMAT "'",
												   NONCE_ARG(binding->nonce)) :
										  "\"pg_nvwal discard --accept-loss\"");
}

static void
refuse_marker(const Binding *binding, int elevel)
{
	const RingFile *ring = &binding->ring;

	if (binding->marker_condition == MARKER_NEWER)
		ereport(elevel, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("marker \"%s\" was written by a newer nvwal", MARKER_FILE),
				errhint("Start the server once with that release, or run its \"pg_nvwal drain\"."));
	else if (binding->marker_condition == MARKER_DAMAGED && !ring->has_header)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("marker \"%s\" is damaged", MARKER_FILE),
				errdetail("The last commits may be only in the ring that it named."),
				errhint(
					"Find the ring with \"pg_nvwal list\" and run \"pg_nvwal drain --ring FILE\".  If it is lost, accept that with \"pg_nvwal discard --accept-loss\"."));
	else
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring file \"%s\" holds WAL %s this data directory, but the marker is %s",
					   ring->path, binding->own ? "of" : "that continues",
					   binding->marker_condition == MARKER_ABSENT ? "missing" : "damaged"),
				errdetail("The marker is \"%s\".", MARKER_DIR),
				errhint("%s",
						make_hint(binding,
								  "If no server has run here since the crash, run \"pg_nvwal drain --ring FILE\" on that file.")));
}

static void
refuse_missing(const Binding *binding, int elevel)
{
	if (binding->marker_condition == MARKER_OK &&
		media[binding->marker.medium].filesystems == FILESYSTEM_MEMORY)
	{
		ereport(elevel, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("ring file \"%s\" is missing", binding->ring.path),
				errdetail("That ring was in memory, and %s.  Other nodes may have commits that this one lacks.",
						  marker_from_this_boot(&binding->marker) ? "was deleted" :
																	"the machine has rebooted"),
				errhint("%s", make_hint(binding, NULL)));
		return;
	}
	ereport(elevel, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("ring file \"%s\" is missing", binding->ring.path),
			errdetail("The server did not stop cleanly, and the last commits may be only in that ring.  %s",
					  binding->finding),
			errhint("%s",
					make_hint(binding,
							  binding->evidence.elsewhere == ELSEWHERE_STANDBYS ?
								  NULL :
								  "Mount the device or put the file back, and start again.")));
}

static void
refuse_ring(const Binding *binding, int elevel)
{
	const RingFile *ring = &binding->ring;
	int sqlstate = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	bool may_be_lost = true;
	const char *verdict = "is damaged";
	const char *remedy = "If there is an intact copy, run \"pg_nvwal drain --ring FILE\" on it.";

	switch (ring->condition)
	{
		case RING_DENIED:
			sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE;
			verdict = "is not accessible";
			remedy =
				"Give the file and its directory to the user that runs the server, and start again.";
			may_be_lost = false;
			break;
		case RING_UNREADABLE:
			sqlstate = ERRCODE_IO_ERROR;
			verdict = "is unreadable";
			remedy = "Check the device, and start again.";
			break;
		case RING_NEWER:
			verdict = "was written by a newer nvwal";
			remedy = "Start the server once with that release, or run its \"pg_nvwal drain\".";
			may_be_lost = false;
			break;
		case RING_FOREIGN:
			verdict = "is not the ring that this cluster needs";
			remedy = "Put the right file back, and start again.";
			break;
		case RING_LOCKED:
			sqlstate = ERRCODE_OBJECT_IN_USE;
			verdict = "is in use";
			remedy =
				"If processes of the old server are left, wait for them to exit.  A copy of a running server has to do without the ring.";
			break;
		default:
			sqlstate = ERRCODE_DATA_CORRUPTED;
			break;
	}
	ereport(elevel, errcode(sqlstate), errmsg("ring file \"%s\" %s", ring->path, verdict),
			errdetail("%s  The last commits may be only in the ring.", ring->problem),
			errhint("%s", may_be_lost ? make_hint(binding, remedy) : remedy));
}

static void
refuse_mismatch(const Binding *binding, int elevel)
{
	const RingFile *ring = &binding->ring;
	XLogRecPtr end = Max(ring->start, ring->end);
	XLogRecPtr written = marker_written(ring->header.nonce);

	ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("ring file \"%s\" does not continue the WAL of this data directory", ring->path),
			binding->too_old ?
				errdetail("The ring starts at %X/%X, which is older than the last checkpoint, at %X/%X.",
						  LSN_FORMAT_ARGS(ring->start),
						  LSN_FORMAT_ARGS(binding->cluster->control->checkPoint)) :
			end < written ?
				errdetail("The ring ends at %X/%X, but had been written up to %X/%X, so this is an old copy of it, or its end is damaged.",
						  LSN_FORMAT_ARGS(end), LSN_FORMAT_ARGS(written)) :
			binding->broken_below ?
				errdetail("pg_wal ends at %X/%X, before the ring starts, at %X/%X.  Either the data directory was put back from a snapshot that is older than the ring, or pg_wal is damaged.",
						  LSN_FORMAT_ARGS(binding->scan.last_record_end),
						  LSN_FORMAT_ARGS(ring->start)) :
			binding->scan.contradicted_at != InvalidXLogRecPtr ?
				errdetail("pg_wal has a valid record at %X/%X that differs from the ring's, so another server has written WAL here since.",
						  LSN_FORMAT_ARGS(binding->scan.contradicted_at)) :
				errdetail("With the ring, which has start %X/%X and end %X/%X, the WAL is intact only up to %X/%X.",
						  LSN_FORMAT_ARGS(ring->start), LSN_FORMAT_ARGS(ring->end),
						  LSN_FORMAT_ARGS(binding->scan.last_record_end)),
			errhint("%s",
					make_hint(binding,
							  "Make sure that the data directory, pg_wal and the ring are all from the same crash.")));
}

/* Report why binding->action is a refusal. */
void
binding_refuse(const Binding *binding, int elevel)
{
	const ControlFileData *control = binding->cluster->control;
	const Evidence *evidence = &binding->evidence;

	if (binding->veto == VETO_RINGS_DISAGREE)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("two ring files continue the WAL of this data directory in different ways"),
				errdetail("One of them is \"%s\".", binding->tail_count > 0 ?
														binding->tails[0].ring.path :
														binding->ring.path),
				errhint(
					"\"pg_nvwal list\" shows whose they are.  Move the wrong one out of its directory, and start again."));
	else if (binding->veto == VETO_TAIL_OUT_OF_REACH && binding->directory_problem != NULL)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring directory \"%s\" may hold the last commits of this restore, and cannot be read",
					   binding->cluster->ring_directory),
				errdetail_internal("%s", binding->directory_problem),
				errhint(
					"Mount its device, make it readable by the user that runs the server, and start again.  On a new host, create the directory.  To restore without the ring, set a recovery target."));
	else if (binding->veto == VETO_TAIL_OUT_OF_REACH)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring file \"%s\" may continue this restore, and cannot be read",
					   binding->unread_tail),
				errdetail(
					"It is not accessible, is on a failing device, or was written by a newer nvwal."),
				errhint(
					"Give the file to the user that runs the server, check its device, and start again.  To restore without it, move it away or set a recovery target."));
	else if (binding->veto == VETO_LACKS_CHECKPOINT)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("cannot %s the ring, because pg_wal lacks the last checkpoint, at %X/%X",
					   evidence->consent != CONSENT_NONE ? "discard" : "do without",
					   LSN_FORMAT_ARGS(control->checkPoint)),
				errhint(
					"Make sure that pg_wal is mounted and complete.  If it is lost too, restore a backup."));
	else if (binding->veto == VETO_LEAVES_EARLY)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this standby cannot leave standby mode before it has replayed up to %X/%X",
					   LSN_FORMAT_ARGS(control->minRecoveryPoint)),
				errdetail("Its WAL ends at %X/%X, behind its data files, as happens when a ring is discarded.",
						  LSN_FORMAT_ARGS(binding->scan.resume_at)),
				errhint("Put standby.signal back and let the server catch up, or rebuild it."));
	else if (binding->veto == VETO_NEEDS_HOOK)
		ereport(elevel, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("recovery from the loss of this ring needs a server with the core hook"),
				errdetail("The ring was used with the hook, so other servers may have its WAL.  This node needs %s.",
						  decide(*evidence) == ACTION_REPAIR ? "a repair by streaming" :
															   "a new timeline"),
				errhint(
					"Start it once with such a server, or rebuild it from another node or a backup."));
	else if (binding->veto == VETO_NONE && binding->repair.magic != 0 &&
			 evidence->fate == FATE_LOST)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this node is under repair, and can only start as a streaming standby"),
				errdetail("It lost ring " NONCE_FORMAT ", and has not caught up since.%s%s",
						  NONCE_ARG(binding->repair.nonce), binding->finding[0] ? "  " : "",
						  binding->finding),
				errhint("%s",
						make_hint(binding,
								  evidence->elsewhere == ELSEWHERE_DEVICE ?
									  "Mount the device of that ring, and start again.  Otherwise start it with standby.signal and \"primary_conninfo\"." :
									  "Start it with standby.signal and \"primary_conninfo\".")));
	else if (binding->veto == VETO_SINGLE_USER)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("single-user mode cannot run until the discard of a ring is complete"),
				errdetail("It would write WAL where other servers may have that of the ring."),
				errhint(
					"To follow another primary, start with standby.signal and \"primary_conninfo\"; if the server then stops by itself, run pg_rewind.  To go on as the only primary, start the server normally once."));
	else if (!binding_is_bound(binding))
		refuse_marker(binding, elevel);
	else if (binding->ring.condition == RING_MISSING)
		refuse_missing(binding, elevel);
	else if (binding->ring.condition != RING_OK)
		refuse_ring(binding, elevel);
	else
		refuse_mismatch(binding, elevel);
}
