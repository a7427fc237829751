/*-------------------------------------------------------------------------
 *
 * refusal.c
 *	  Say why a cluster cannot start, and what the ways out are.
 *
 * The harmless way out comes first.  No discard is offered if access to the ring is denied, if a
 * newer nvwal wrote it, or if its commits may be on an unmounted device or a synchronous standby.
 * docs/runbook.md has an entry for each message.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/recovery.h"

#define SEE_RUNBOOK "see \"Ring lost\" in nvwal's runbook."

/*
 * Build a hint, in a static buffer.
 *
 * "remedy" says how to get the ring back, or is NULL if that cannot be done.  The rest of the
 * hint says how to go on without the ring.
 */
static const char *
make_hint(const ClusterState *state, const char *remedy)
{
	static char hint[1024];
	const OtherCopy other_copy = state->evidence.other_copy;
	size_t length;
	char *rest;
	size_t room;

	if (remedy == NULL && other_copy == OTHER_COPY_ON_DEVICE)
		remedy = "Mount the ring's device, and start again.";
	length = remedy != NULL ? snprintf(hint, sizeof(hint), "%s  ", remedy) : 0;
	rest = hint + length;
	room = sizeof(hint) - length;

	if (other_copy == OTHER_COPY_ON_DEVICE)
		strlcpy(rest, "If the device is gone for good, " SEE_RUNBOOK, room);
	else if (other_copy == OTHER_COPY_ON_STANDBYS)
		snprintf(rest, room, "%s  If none can take over, " SEE_RUNBOOK,
				 state->has_repair_note ?
					 "The synchronous standbys have the last commits." :
					 "Promote a synchronous standby, which has the last commits, and start this node with standby.signal and \"primary_conninfo\".");
	else
	{
		/* The setting cannot name a ring whose nonce is unknown. */
		char discard[64] = "\"pg_nvwal discard --accept-loss\"";

		if (state->nonce != 0)
			snprintf(discard, sizeof(discard), "nvwal.discard_ring = '" NONCE_FORMAT "'",
					 NONCE_ARG(state->nonce));

		/*
		 * Suggest streaming, unless the node is under repair and streams already.  No other node
		 * has the undrained WAL of an unpatched server.
		 */
		if (state->has_repair_note || state->is_unpatched)
			rest[0] = '\0';
		else if (control_is_standby(state->cluster->control))
			snprintf(rest, room,
					 "%s with standby.signal and \"primary_conninfo\", to stream that WAL again.  ",
					 remedy != NULL ? "Otherwise start" : "Start");
		else
			snprintf(rest, room,
					 "%s a standby, and start this node with standby.signal and \"primary_conninfo\", to repair it by streaming.  ",
					 remedy != NULL ? "Otherwise promote" : "Promote");
		length = strlen(hint);
		snprintf(hint + length, sizeof(hint) - length,
				 "If the cluster has no other primary, accept the loss of the last commits with %s.",
				 discard);
	}
	return hint;
}

static void
refuse_marker(const ClusterState *state, int elevel)
{
	const RingFile *ring = &state->ring;

	if (state->marker_condition == MARKER_NEWER)
		ereport(elevel, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("marker \"%s\" was written by a newer nvwal", MARKER_FILE),
				errhint("Start the server once with that release, or run its \"pg_nvwal drain\"."));
	else if (state->marker_condition == MARKER_DAMAGED && !ring->has_header)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("marker \"%s\" is damaged", MARKER_FILE),
				errdetail("The last commits may be only in the ring that it named."),
				errhint(
					"Find the ring with \"pg_nvwal list\" and run \"pg_nvwal drain --ring FILE\".  If it is lost, accept that with \"pg_nvwal discard --accept-loss\"."));
	else
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring file \"%s\" holds WAL %s this data directory, but the marker is %s",
					   ring->path, state->own ? "of" : "that continues",
					   state->marker_condition == MARKER_ABSENT ? "missing" : "damaged"),
				errdetail("The marker's path is \"%s\".", MARKER_DIR),
				errhint("%s",
						make_hint(state,
								  "If no server has run here since the crash, run \"pg_nvwal drain --ring FILE\" on that file.")));
}

static void
refuse_missing(const ClusterState *state, int elevel)
{
	if (state->marker_condition == MARKER_OK &&
		media[state->marker.medium].filesystems == FILESYSTEM_MEMORY)
	{
		ereport(elevel, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("ring file \"%s\" is missing", state->ring.path),
				errdetail("That ring was in memory, and %s.  Other nodes may have commits that this one lacks.",
						  marker_from_this_boot(&state->marker) ? "was deleted" :
																  "the machine has rebooted"),
				errhint("%s", make_hint(state, NULL)));
		return;
	}
	ereport(elevel, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("ring file \"%s\" is missing", state->ring.path),
			errdetail("The server did not stop cleanly, and the last commits may be only in that ring.  %s",
					  state->finding),
			errhint("%s",
					make_hint(state,
							  state->evidence.other_copy == OTHER_COPY_ON_STANDBYS ?
								  NULL :
								  "Mount the device or put the file back, and start again.")));
}

static void
refuse_ring(const ClusterState *state, int elevel)
{
	const RingFile *ring = &state->ring;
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
				"If processes of the old server are left, wait for them to exit.  If this data directory is a copy of a running server's, it cannot use that server's ring.";
			break;
		default:
			sqlstate = ERRCODE_DATA_CORRUPTED;
			break;
	}
	ereport(elevel, errcode(sqlstate), errmsg("ring file \"%s\" %s", ring->path, verdict),
			errdetail("%s  The last commits may be only in the ring.", ring->problem),
			errhint("%s", may_be_lost ? make_hint(state, remedy) : remedy));
}

/* The errdetail() that says why the ring does not continue the WAL. */
static int
errdetail_mismatch(const ClusterState *state)
{
	const RingFile *ring = &state->ring;
	const XLogRecPtr end = ringfile_wal_end(ring);
	const XLogRecPtr written = marker_ring_end(ring->header.nonce);

	if (state->predates_checkpoint)
		return errdetail("The ring starts at %X/%X, which is older than the last checkpoint, at %X/%X.",
						 LSN_FORMAT_ARGS(ring->start),
						 LSN_FORMAT_ARGS(state->cluster->control->checkPoint));
	if (end < written)
		return errdetail("The ring ends at %X/%X, but had been written up to %X/%X, so this is an old copy of it, or its end is damaged.",
						 LSN_FORMAT_ARGS(end), LSN_FORMAT_ARGS(written));
	if (state->wal_ends_before_ring)
		return errdetail("pg_wal ends at %X/%X, before the ring starts, at %X/%X.  Either the data directory was put back from a snapshot that is older than the ring, or pg_wal is damaged.",
						 LSN_FORMAT_ARGS(state->scan.last_record_end),
						 LSN_FORMAT_ARGS(ring->start));
	if (state->scan.contradicted_at != InvalidXLogRecPtr)
		return errdetail("pg_wal has a valid record at %X/%X that differs from the ring's, so another server has written WAL here since.",
						 LSN_FORMAT_ARGS(state->scan.contradicted_at));
	return errdetail("With the ring, which has start %X/%X and end %X/%X, the WAL is intact only up to %X/%X.",
					 LSN_FORMAT_ARGS(ring->start), LSN_FORMAT_ARGS(ring->end),
					 LSN_FORMAT_ARGS(state->scan.last_record_end));
}

static void
refuse_mismatch(const ClusterState *state, int elevel)
{
	ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("ring file \"%s\" does not continue the WAL of this data directory",
				   state->ring.path),
			errdetail_mismatch(state),
			errhint("%s",
					make_hint(state,
							  "Make sure that the data directory, pg_wal and the ring are all from the same crash.")));
}

/* Report why state->action is a refusal. */
void
refusal_report(const ClusterState *state, int elevel)
{
	const ControlFileData *control = state->cluster->control;
	const Evidence *evidence = &state->evidence;

	if (state->veto == VETO_RINGS_DISAGREE)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("two ring files continue the WAL of this data directory in different ways"),
				errdetail("One of them is \"%s\".", state->continuing_count > 0 ?
														state->continuing[0].ring.path :
														state->ring.path),
				errhint(
					"\"pg_nvwal list\" shows whose they are.  Move the wrong one out of its directory, and start again."));
	else if (state->veto == VETO_SEARCH_INCOMPLETE && state->directory_problem != NULL)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring directory \"%s\" may hold the last commits of this restore, and cannot be read",
					   state->cluster->ring_directory),
				errdetail_internal("%s", state->directory_problem),
				errhint(
					"Mount its device, make it readable by the user that runs the server, and start again.  On a new host, create the directory, and have /etc/fstab list no absent device for it.  To restore without the ring, set a recovery target."));
	else if (state->veto == VETO_SEARCH_INCOMPLETE)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring file \"%s\" may continue this restore, and cannot be read",
					   state->unreadable_ring),
				errdetail(
					"It is not accessible, is on a failing device, or was written by a newer nvwal."),
				errhint(
					"Give the file to the user that runs the server, check its device, and start again.  To restore without it, move it away or set a recovery target."));
	else if (state->veto == VETO_LACKS_CHECKPOINT)
		ereport(elevel, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("cannot %s the ring, because pg_wal lacks the last checkpoint, at %X/%X",
					   evidence->consent != CONSENT_NONE ? "discard" : "do without",
					   LSN_FORMAT_ARGS(control->checkPoint)),
				errhint(
					"Make sure that pg_wal is mounted and complete.  If it is lost too, restore a backup."));
	else if (state->veto == VETO_LEAVES_EARLY)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this standby cannot leave standby mode before it has replayed up to %X/%X",
					   LSN_FORMAT_ARGS(control->minRecoveryPoint)),
				errdetail("Its WAL ends at %X/%X, behind its data files, as happens when a ring is discarded.",
						  LSN_FORMAT_ARGS(state->scan.resume_at)),
				errhint("Put standby.signal back and let the server catch up, or rebuild it."));
	else if (state->veto == VETO_NEEDS_HOOK)
		ereport(elevel, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("recovery from the loss of this ring needs a server with the core hook"),
				errdetail("The ring was used with the hook, so other servers may have its WAL.  This node needs %s.",
						  decide_without_vetoes(*evidence) == ACTION_REPAIR ?
							  "a repair by streaming" :
							  "a new timeline"),
				errhint(
					"Start it once with such a server, or rebuild it from another node or a backup."));
	else if (state->veto == VETO_DEVICE_ABSENT)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not access ring directory \"%s\", which may hold the last commits",
					   state->cluster->ring_directory),
				errdetail_internal("%s", state->finding),
				errhint(
					"Mount its device, and start again.  If the device is gone for good, create the directory, and this node will stream the missing WAL."));
	else if (state->veto == VETO_NONE && state->has_repair_note && evidence->check == CHECK_LOST)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this node is under repair, and can only start as a streaming standby"),
				errdetail("It lost ring " NONCE_FORMAT ", and has not caught up since.%s%s",
						  NONCE_ARG(state->repair.nonce), state->finding[0] ? "  " : "",
						  state->finding),
				errhint("%s",
						make_hint(state,
								  evidence->other_copy == OTHER_COPY_ON_DEVICE ?
									  "Mount the device of that ring, and start again.  Otherwise start it with standby.signal and \"primary_conninfo\"." :
									  "Start it with standby.signal and \"primary_conninfo\".")));
	else if (state->veto == VETO_SINGLE_USER)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("single-user mode cannot run until the discard of a ring is complete"),
				errdetail("It would write WAL where other servers may have that of the ring."),
				errhint(
					"To follow another primary, start with standby.signal and \"primary_conninfo\"; if the server then stops by itself, run pg_rewind.  To go on as the only primary, start the server normally once."));
	else if (!state_names_ring(state))
		refuse_marker(state, elevel);
	else if (state->ring.condition == RING_MISSING)
		refuse_missing(state, elevel);
	else if (state->ring.condition != RING_OK)
		refuse_ring(state, elevel);
	else
		refuse_mismatch(state, elevel);
}
