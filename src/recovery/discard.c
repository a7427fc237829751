/*-------------------------------------------------------------------------
 *
 * discard.c
 *	  Go on without a ring's WAL, for good or until a repair has streamed it again.
 *
 * A discard and the beginning of a repair both write a note, remove what refers to the lost WAL,
 * and remove the marker.  The server then acts on the note during recovery: see
 * startup/repair.c.
 *
 * New WAL may reuse the lost positions.  A WAL summary, logical snapshot or replication slot that
 * knows the old contents would make an incremental backup or a subscriber skip the new ones
 * without a word.  They are removed before the server reads any of them, and before the marker
 * goes, so a crash in the middle leaves the discard still to be done.  The repair of a standby
 * keeps its logical slots and snapshots for now, since the same WAL may come back.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "lib/stringinfo.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/recovery.h"
#include "replication/slot.h"

#define SNAPSHOTS "pg_logical/snapshots"

/* A slot's "state" file, which slot.c keeps to itself. */
typedef struct SlotFile
{
	uint32 magic;
	pg_crc32c checksum;
	uint32 version;
	uint32 length;
	ReplicationSlotPersistentData data;
} SlotFile;

/* What subscribers may have seen of the lost WAL. */
typedef enum Decoded
{
	DECODED_NOTHING_LOST, /* they saw only drained WAL */
	DECODED_FOR_GOOD,	  /* new WAL will replace what they saw, so all logical slots go */
	DECODED_MAY_RETURN,	  /* a repair may bring it back, so the slots stay until that ends */
} Decoded;

/* What is to be removed, and the slots that were kept. */
typedef struct Discard
{
	XLogRecPtr end_of_wal;
	XLogRecPtr min_commit_lsn; /* no new commit will be written below this */
	Decoded decoded;
	bool dry_run;
	StringInfoData kept_slots;
} Discard;

typedef void (*Visitor)(Discard *discard, const char *path, const char *name);

/* Visit each entry of a directory, if it exists, and sync the removals. */
static void
sweep(Discard *discard, const char *directory, Visitor visit)
{
	DIR *dir;
	struct dirent *de;

	if (!path_exists(directory))
		return;
	dir = opendir(directory);
	if (dir == NULL)
		file_error("open directory", directory);
	while (errno = 0, (de = readdir(dir)) != NULL)
	{
		char path[MAXPGPATH];

		snprintf(path, sizeof(path), "%s/%s", directory, de->d_name);
		visit(discard, path, de->d_name);
	}
	if (errno != 0)
		file_error("read directory", directory);
	closedir(dir);
	sync_directory(directory);
}

static void
remove_file(const Discard *discard, const char *path)
{
	if (discard->dry_run)
		printf("It would remove \"%s\".\n", path);
	else if (unlink(path) != 0)
		file_error("remove file", path);
}

/*
 * Drop a slot as core does, by renaming its directory to NAME.tmp.  The next start removes that.
 * Overlayfs cannot rename a directory of a lower layer, so there we remove it at once.
 */
static void
drop_slot(const char *path)
{
	char renamed[MAXPGPATH];

	snprintf(renamed, sizeof(renamed), "%s.tmp", path);
	remove_tree(renamed);
	if (rename(path, renamed) == 0)
		return;
	if (errno != EXDEV)
		file_error("rename", path);
	remove_tree(path);
}

/* A summary is named for its timeline, start and end. */
static void
visit_summary(Discard *discard, const char *path, const char *name)
{
	if (strspn(name, "0123456789ABCDEF") == 40 && strcmp(name + 40, ".summary") == 0 &&
		strtoull(name + 24, NULL, 16) > discard->end_of_wal)
		remove_file(discard, path);
}

/* A snapshot is named for the start of the record at which it was taken. */
static void
visit_snapshot(Discard *discard, const char *path, const char *name)
{
	uint32 high;
	uint32 low;

	if (sscanf(name, "%X-%X.snap", &high, &low) == 2 &&
		((uint64) high << 32 | low) >= discard->end_of_wal)
		remove_file(discard, path);
}

static void
visit_slot(Discard *discard, const char *path, const char *name)
{
	char other[MAXPGPATH];
	SlotFile slot;
	XLogRecPtr position;
	bool is_logical;
	bool keep;
	int fd;

	/* This leaves out the marker, and slots that are half made or dropped. */
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0')
		return;
	snprintf(other, sizeof(other), "%s/state", path);
	fd = open(other, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOTDIR)
		return;
	/* A crash in the middle of drop_slot() can leave the directory empty. */
	if (fd < 0 && errno == ENOENT && (discard->dry_run || rmdir(path) == 0))
		return;
	if (fd < 0 || read_at(fd, &slot, sizeof(slot), 0) != sizeof(slot))
		file_error("read file", other);
	close(fd);

	position = Max(slot.data.restart_lsn, slot.data.confirmed_flush);
	is_logical = OidIsValid(slot.data.database);

	if (!is_logical)
		keep = position <= discard->end_of_wal;
	else if (discard->decoded == DECODED_NOTHING_LOST)
	{
		/* It must be able to restart, and must not skip any new commit. */
		keep = slot.data.restart_lsn <= discard->end_of_wal && position <= discard->min_commit_lsn;
	}
	else
		keep = discard->decoded == DECODED_MAY_RETURN;

	if (keep)
	{
		if (!is_logical || discard->decoded != DECODED_NOTHING_LOST)
			appendStringInfo(&discard->kept_slots, "%s\"%s\"", discard->kept_slots.len ? ", " : "",
							 name);
		return;
	}
	if (discard->dry_run)
	{
		printf("It would drop replication slot \"%s\".\n", name);
		return;
	}

	if (position > discard->end_of_wal)
		ereport(WARNING,
				errmsg("dropping replication slot \"%s\", which is at %X/%X, past the end of the WAL",
					   name, LSN_FORMAT_ARGS(position)),
				errhint("Rebuild the %s that used it.", is_logical ? "subscriber" : "standby"));
	else
		/* The slot's file can lag the subscriber, which resumes from its own position. */
		ereport(WARNING,
				errmsg("dropping replication slot \"%s\", whose subscriber may be past the end of the WAL",
					   name),
				errhint("Rebuild the subscriber that used it."));
	drop_slot(path);
}

/*
 * Remove the summaries, snapshots and slots that are past the end of the WAL.  DECODED_FOR_GOOD
 * drops all logical slots, and DECODED_MAY_RETURN keeps them all, with their snapshots.
 *
 * No new commit will be below min_commit_lsn.  A dry run, which only pg_nvwal makes, prints what it
 * would do.
 *
 * Returns the names of the remaining slots whose users may have seen lost WAL, for a message.
 */
static char *
remove_files_past(XLogRecPtr end_of_wal, XLogRecPtr min_commit_lsn, Decoded decoded, bool dry_run)
{
	Discard discard = {.end_of_wal = end_of_wal,
					   .min_commit_lsn = min_commit_lsn,
					   .decoded = decoded,
					   .dry_run = dry_run};

	initStringInfo(&discard.kept_slots);
	sweep(&discard, XLOGDIR "/summaries", visit_summary);
	if (decoded != DECODED_MAY_RETURN)
		sweep(&discard, SNAPSHOTS, visit_snapshot);
	sweep(&discard, "pg_replslot", visit_slot);
	return discard.kept_slots.data;
}

/* Remove every logical snapshot.  The caller must have dropped all logical slots. */
void
discard_all_snapshots(void)
{
	sweep(&(Discard){0}, SNAPSHOTS, visit_snapshot);
}

/*
 * Where new WAL will begin.  A new timeline begins after the last intact record.  Without a new
 * timeline, recovery also keeps the whole pages of a record that was cut off.
 */
static XLogRecPtr
end_of_wal(const ClusterState *state)
{
	return state_wal_stayed_here(state) ? state->scan.resume_at : state->scan.last_record_end;
}

/* Is it certain that no logical slot's consumer, and no publisher, knows of the lost WAL? */
static bool
spares_logical_replication(const ClusterState *state)
{
	return state_wal_stayed_here(state) ||
		   (state->source == SOURCE_SELF && (state->flags & NOTE_DECODED_DRAINED) != 0 &&
			!state->wal_ends_before_ring);
}

/* Call remove_files_past() as this action requires, and return its list of slots. */
static char *
drop_state_past_end_of_wal(const ClusterState *state, bool dry_run)
{
	Decoded decoded = spares_logical_replication(state) ? DECODED_NOTHING_LOST : DECODED_FOR_GOOD;

	if (state->action == ACTION_REPAIR && control_is_standby(state->cluster->control))
		decoded = DECODED_MAY_RETURN;
	return remove_files_past(end_of_wal(state), state->scan.resume_at, decoded, dry_run);
}

static void
warn_if_wal_ends_before_ring(const ClusterState *state)
{
	if (state->wal_ends_before_ring && (state->own || state->has_applied_note || !state->is_copy))
		ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("pg_wal ends at %X/%X, before the start of the ring",
					   LSN_FORMAT_ARGS(state->scan.last_record_end)),
				errdetail("It once reached %X/%X, so more is lost than the ring held.  Either the data directory was put back from a snapshot, or pg_wal is broken and the data files may be ahead of it.",
						  LSN_FORMAT_ARGS(state->has_applied_note ? state->applied.end_of_wal :
																	state->ring.start)),
				errhint(
					"After a snapshot, nothing needs doing.  Otherwise put the damaged segment back from the archive or a standby before the server starts, or restore a backup."));
}

static void
warn_if_two_phase(const ClusterState *state)
{
	if (state->cluster->control->max_prepared_xacts > 0 && !state->is_unpatched &&
		(state->marker_condition != MARKER_OK || media[state->marker.medium].takes_two_phase))
		ereport(WARNING, errmsg("prepared transactions may be forgotten with the ring"),
				errdetail(
					"One that was prepared last is rolled back, and one that was committed last is prepared again."),
				errhint("Compare pg_prepared_xacts with the log of the transaction manager."));
}

/* Only a synchronous standby is sent undrained WAL that it could decode. */
static void
warn_if_standbys_decode(const ClusterState *state)
{
	if (state->source == SOURCE_SELF && (state->flags & NOTE_WAITED) != 0 &&
		state->cluster->control->wal_level >= WAL_LEVEL_LOGICAL)
		ereport(WARNING,
				errmsg(
					"subscribers of a synchronous standby may have commits that are lost with the ring"),
				errdetail(
					"With \"wal_level\" set to logical, such a standby, or one that it feeds, may have decoded them."),
				errhint("Rebuild every subscriber that such a standby feeds."));
}

static void
warn_of_discard(const ClusterState *state, const char *slots)
{
	XLogRecPtr end = end_of_wal(state);

	if (state_ring_is_volatile(state) && state->ring.condition == RING_MISSING)
		ereport(WARNING,
				errmsg("volatile ring file \"%s\" is gone, and any commits after %X/%X with it",
					   state->ring.path, LSN_FORMAT_ARGS(end)),
				errdetail("%s",
						  marker_from_this_boot(&state->marker) ?
							  "The machine has not rebooted: the file was deleted, or its tmpfs was replaced." :
							  "The machine has rebooted."));
	else if (state->is_unpatched)
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any commits after %X/%X with it",
					   NONCE_ARG(state->nonce), LSN_FORMAT_ARGS(end)),
				errdetail(
					"Its server had no core hook, so no standby, archive or subscriber has those commits.  All of them can go on."));
	else if (state->source != SOURCE_SELF)
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any WAL after %X/%X with it",
					   NONCE_ARG(state->nonce), LSN_FORMAT_ARGS(end)),
				errdetail("This standby may have acknowledged commits that it no longer has.%s%s%s",
						  slots[0] ? "  Check the users of these slots: " : "", slots,
						  slots[0] ? "." : ""),
				errhint(
					"Keep it in standby mode until it has caught up with its primary.  Promote it only if the cluster has no other primary."));
	else
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any commits after %X/%X with it",
					   NONCE_ARG(state->nonce), LSN_FORMAT_ARGS(end)),
				errdetail("%sEvery standby that has replayed WAL past that point must be rewound or rebuilt.%s%s%s%s",
						  state_ring_is_volatile(state) ? "" :
														  "New WAL will be on a new timeline.  ",
						  spares_logical_replication(state) ?
							  "" :
							  "  Subscribers must be rebuilt, and so must this cluster's own subscriptions.",
						  slots[0] ? "  Check the users of these slots: " : "", slots,
						  slots[0] ? "." : ""),
				errhint(
					"Go on with this server only if the cluster has no other primary.  Promoting a standby that is past that point loses less."));
}

/*
 * Carry out ACTION_DISCARD.
 *
 * If other servers may have the ring's WAL, write NOTE_DISCARD first.  After a crash, that note
 * makes the next start finish the discard, even if the ring has come back.
 */
void
discard_ring(ClusterState *state)
{
	Note note = state_as_note(state);
	char *slots;

	if (!state_wal_stayed_here(state))
		note_write(NOTE_DISCARD, note);

	/*
	 * Drained WAL can end inside a record, and a logical consumer may have been given that
	 * position.  Record it, so that no new commit is written below it.
	 */
	note.end_of_wal = Max(state->scan.resume_at, note_read(NOTE_LOST, 0).end_of_wal);
	note_write(NOTE_LOST, note);
	slots = drop_state_past_end_of_wal(state, false);
	detach_ring(state);
	note_remove(NOTE_APPLIED);
	note_remove(NOTE_REPAIR);
	warn_if_wal_ends_before_ring(state);
	warn_if_two_phase(state);
	warn_if_standbys_decode(state);
	warn_of_discard(state, slots);
	pfree(slots);
}

/*
 * Carry out ACTION_REPAIR, which begins a repair or goes on with one.
 *
 * NOTE_REPAIR is written after the files that refer to the lost WAL are removed, and before the
 * marker is.  So a start that finds the note need not remove those files again.
 */
void
discard_begin_repair(ClusterState *state)
{
	Note note = state->has_repair_note ? state->repair : state_as_note(state);

	if (!state->has_repair_note)
	{
		Note written = {.nonce = state->nonce, .end_of_wal = marker_ring_end(state->nonce)};

		/*
		 * If the lost ring turns up, applying it ends the repair.  Record how far it had been
		 * written, so that an old copy of it is not accepted.
		 */
		written.end_of_wal = Max(written.end_of_wal, marker_ring_start());
		note_write(NOTE_WRITTEN, written);
		pfree(drop_state_past_end_of_wal(state, false));
	}
	if (state->may_be_hidden)
		note.flags |= NOTE_MAY_BE_HIDDEN;
	if (!state->cluster->single_user)
		note.flags &= ~NOTE_SINGLE_USER;
	else if (!state->has_repair_note && state_ring_has_vanished(state) &&
			 !control_is_standby(state->cluster->control))
		note.flags |= NOTE_SINGLE_USER;
	note_write(NOTE_REPAIR, note);
	detach_ring(state);
	note_remove(NOTE_DISCARD);
	note_remove(NOTE_LOST);
	ereport(WARNING,
			errmsg("ring " NONCE_FORMAT " was lost, so this standby is under repair by streaming",
				   NONCE_ARG(note.nonce)),
			errdetail("Its own WAL ended at %X/%X on timeline %u.  It accepts no connection and no promotion until it has caught up with %s.",
					  LSN_FORMAT_ARGS(note.end_of_wal), note.timeline,
					  note.source != SOURCE_STANDBY ? "a primary" : "its upstream"),
			errhint("If there is none, see \"Ring lost\" in nvwal's runbook."));
}

/* Say what ACTION_DISCARD would do, and change nothing. */
void
discard_preview(const ClusterState *state)
{
	printf("A discard would give up ring " NONCE_FORMAT ", and any commits after %X/%X with it.\n",
		   NONCE_ARG(state->nonce), LSN_FORMAT_ARGS(end_of_wal(state)));
	pfree(drop_state_past_end_of_wal(state, true));
	if (!state_wal_stayed_here(state))
		printf(
			"New WAL would be on a new timeline.  That is for a cluster with no other primary.\n");
	warn_if_wal_ends_before_ring(state);
	warn_if_two_phase(state);
	warn_if_standbys_decode(state);
}
