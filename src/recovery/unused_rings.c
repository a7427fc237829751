/*-------------------------------------------------------------------------
 *
 * unused_rings.c
 *	  The rings in a directory that no marker of ours names.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xlog.h"
#include "port/fileops.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "recovery/walscan.h"
#include "ring/contents.h"

/*
 * Is this ring the data directory's own?
 *
 * A clone of our volume has our inode and time of birth, and makes its rings on our volume if it
 * has kept our nvwal.directory.  So a ring that was made for another path is ours only if our
 * marker or a note names it.
 */
bool
unused_rings_is_ours(const RingFile *ring)
{
	PathIdentity self;
	Marker marker;

	if (!ringfile_is_owned_by(ring, ".") || !header_identify_file(".", &self))
		return false;
	return strcmp(self.path, ring->header.owner.path) == 0 || note_is_spent(ring->header.nonce) ||
		   (marker_read(&marker) == MARKER_OK && marker.nonce == ring->header.nonce);
}

/*
 * Open the first ring of this system that is not spent and passes the test.  The test must lock the
 * ring.  If there is none, return false, with *ring set to RING_MISSING.
 */
bool
unused_rings_find(RingFile *ring, const char *directory, uint64 system_identifier, RingTest test,
				  const void *context)
{
	int count = 0;
	RingEntry *entries = directory ? ringfile_list(directory, &count) : NULL;
	bool found = false;

	for (int i = 0; i < count && !found; i++)
	{
		if (note_is_spent(entries[i].nonce))
			continue;
		ringfile_open(ring, entries[i].path);
		found = ring->has_header && ring->header.system_identifier == system_identifier &&
				test(ring, context);
		if (!found)
			ringfile_close(ring);
	}
	if (!found)
		*ring = (RingFile){.fd = -1, .condition = RING_MISSING};
	if (entries != NULL)
		pfree(entries);
	return found;
}

static bool
is_ours_with_wal(RingFile *ring, const void *except_nonce)
{
	if (ring->header.nonce == *(const uint64 *) except_nonce || ringfile_is_orphan(ring) ||
		!unused_rings_is_ours(ring))
		return false;
	contents_lock_and_read(ring, true);
	return ring->condition != RING_LOCKED && !contents_is_empty(ring);
}

/* Find a ring of ours that may hold WAL, and is not in use, spent or an orphan. */
bool
unused_rings_find_own(RingFile *ring, const char *directory, uint64 system_identifier,
					  uint64 except_nonce)
{
	return unused_rings_find(ring, directory, system_identifier, is_ours_with_wal, &except_nonce);
}

/* Does the data directory that owns this ring have a marker that names it? */
bool
unused_rings_is_marked(const RingFile *ring)
{
	return marker_names(ring->header.owner.path, ring->header.nonce);
}

/* Rename a ring of ours to an orphan, so that no start takes it for one whose marker is lost. */
void
unused_rings_set_aside(RingFile *ring)
{
	if (ringfile_orphan(ring))
	{
		ereport(LOG, errmsg("nvwal set the ring aside as \"%s\"", ring->path));
		note_forget_spent(ring->header.nonce);
	}
	else
		unused_rings_ignore(ring);
}

/* Changing the ring has failed, so have the data directory remember to ignore it. */
void
unused_rings_ignore(const RingFile *ring)
{
	ereport(WARNING, errcode_for_file_access(),
			errmsg("could not retire ring file \"%s\": %m", ring->path),
			errdetail("This cluster no longer needs it, and will ignore it."),
			errhint("Check its device, which may be read-only, full or failing."));
	note_mark_spent(ring->header.nonce);
}

/* Remove a spent ring, or set it aside if it has WAL that we lack, as after a discard. */
static void
retire_spent(RingFile *ring, uint64 nonce, const ControlFileData *control)
{
	/* A restore that fails is begun again, and then needs the ring again. */
	if (path_exists(RECOVERY_SIGNAL_FILE))
		return;
	if (ring->has_header && !contents_is_empty(ring) &&
		(ring->condition != RING_OK || !walscan_covers(control, ring->header.timeline, ring->end)))
		unused_rings_set_aside(ring);
	else if (ringfile_remove(ring) && ringfile_sync_name(ring))
		note_forget_spent(nonce);
}

/*
 * Remove our own empty and spent rings, and half-made ones, and point out the other unused
 * ones.  Those stay: a crashed neighbour needs its ring, even an empty one.
 */
void
unused_rings_tidy(const char *directory, const ControlFileData *control)
{
	int count;
	int unused = 0;
	off_t bytes = 0;
	RingEntry *entries = ringfile_list(directory, &count);

	if (entries == NULL)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not list ring directory \"%s\": %m", directory),
				errhint("The directory must be readable by the user that runs the server."));
	for (int i = 0; i < count; i++)
	{
		RingFile file;
		struct stat st;
		bool may_be_ours;

		ringfile_open(&file, entries[i].path);

		/*
		 * Read only our own rings.  Reading a large ring takes long, and while we hold its lock,
		 * the crashed cluster that owns it cannot start.
		 */
		if (unused_rings_is_ours(&file))
			contents_lock_and_read(&file, false);
		else
			(void) contents_lock(&file, false);

		/*
		 * A note alone does not make a ring ours, since a copied data directory has its notes too.
		 */
		may_be_ours = !entries[i].orphan && file.condition != RING_LOCKED &&
					  (file.has_header ? unused_rings_is_ours(&file) :
										 file.condition == RING_DAMAGED);
		if (may_be_ours && note_is_spent(entries[i].nonce))
			retire_spent(&file, entries[i].nonce, control);
		else if (may_be_ours && (contents_is_empty(&file) || contents_is_half_made(&file)))
			(void) ringfile_remove(&file);
		else if (file.condition != RING_LOCKED && file.condition != RING_DENIED &&
				 fstat(file.fd, &st) == 0)
		{
			unused++;
			bytes += st.st_size;
		}
		ringfile_close(&file);
	}
	pfree(entries);

	if (unused > 0)
		ereport(WARNING,
				errmsg_plural("ring directory \"%s\" holds %d ring file that no server is using, of %lld MB",
							  "ring directory \"%s\" holds %d ring files that no server is using, of %lld MB",
							  unused, directory, unused, (long long) (bytes >> 20)),
				errhint(
					"\"pg_nvwal list\" shows whose they are, and \"pg_nvwal remove\" deletes one."));
}

/*
 * Recovery has replayed up to this position, on this timeline.  Remove the ring if that includes
 * all its WAL.  Returns false if it is too early to tell.
 */
bool
unused_rings_remove_if_replayed(const KeptRing *kept, XLogRecPtr replayed, TimeLineID timeline)
{
	RingFile file;

	if (kept->end != InvalidXLogRecPtr)
	{
		if (timeline < kept->timeline || (timeline == kept->timeline && replayed < kept->end))
			return false;

		/* If the history forks before the ring's end, the ring has commits that we lack. */
		if (timeline > kept->timeline &&
			!walscan_history_includes(timeline, kept->timeline, kept->end))
			return true;
	}

	ringfile_open(&file, kept->path);
	if (file.has_header && file.header.nonce == kept->nonce && contents_lock(&file, false) &&
		ringfile_remove(&file))
	{
		ereport(LOG,
				errmsg("nvwal removed ring file \"%s\", because recovery has replayed all its WAL",
					   file.path));
		if (ringfile_sync_name(&file))
			note_forget_spent(kept->nonce);
	}
	ringfile_close(&file);
	return true;
}
