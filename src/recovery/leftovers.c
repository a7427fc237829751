/*-------------------------------------------------------------------------
 *
 * leftovers.c
 *	  The rings in a directory that no marker of ours names.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "recovery/leftovers.h"

/* Without a marker to go by, look for a ring of ours that may hold WAL. */
void
leftovers_find_own(RingFile *ring, const char *directory, uint64 system_identifier,
				   uint64 except_nonce)
{
	int count = 0;
	RingEntry *entries = directory ? ringfile_list(directory, &count) : NULL;
	bool found = false;

	for (int i = 0; i < count && !found; i++)
	{
		if (entries[i].orphan || entries[i].nonce == except_nonce)
			continue;
		ringfile_open(ring, entries[i].path);
		if (ringfile_is_owned_by(ring, ".") && ring->header.system_identifier == system_identifier)
		{
			ringfile_lock(ring, true);
			found = ring->condition != RING_LOCKED && !ringfile_is_empty(ring);
		}
		if (!found)
			ringfile_close(ring);
	}
	if (!found)
		*ring = (RingFile){.fd = -1, .condition = RING_MISSING};
	if (entries != NULL)
		pfree(entries);
}

/*
 * Remove our own empty rings, and point out the other unused ones.  Those
 * stay: a crashed neighbour needs its ring, even an empty one.
 */
void
leftovers_tidy(const char *directory)
{
	int count;
	int unused = 0;
	off_t bytes = 0;
	RingEntry *entries = ringfile_list(directory, &count);

	if (entries == NULL)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not list ring directory \"%s\": %m", directory),
				errhint("The directory must be readable by the user that runs the server."));
	for (int i = 0; i < count; i++)
	{
		RingFile file;
		struct stat st;

		ringfile_open(&file, entries[i].path);
		ringfile_lock(&file, false);
		if (!entries[i].orphan && ringfile_is_owned_by(&file, ".") && ringfile_is_empty(&file))
			ringfile_remove(&file);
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
