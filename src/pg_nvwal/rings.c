/*-------------------------------------------------------------------------
 *
 * rings.c
 *	  The commands on a ring directory: list and remove.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"

typedef struct RingStatus
{
	const char *state;
	const char *keep_because; /* NULL if the file may be removed */
	bool can_force;			  /* --force overrides keep_because */
} RingStatus;

static RingEntry *
list_directory(const char *directory, int *count)
{
	RingEntry *entries;

	if (directory == NULL)
		ereport(FATAL, errmsg("no ring directory specified"),
				errhint(
					"Name it with --directory, or use -D for a cluster that sets \"nvwal.directory\"."));
	entries = ringfile_list(directory, count);
	if (entries == NULL)
		file_error("open directory", directory);
	return entries;
}

/*
 * Would the cluster in the current directory need this ring at its next start?  If its marker is
 * damaged or of a later format, assume so.
 */
static bool
is_needed(const RingFile *file)
{
	Marker marker;

	switch (marker_read(&marker))
	{
		case MARKER_ABSENT:
			return unused_rings_is_ours(file) && !contents_is_empty(file) &&
				   !note_is_spent(file->header.nonce);
		case MARKER_OK:
			return marker.nonce == file->header.nonce;
		default:
			return true;
	}
}

/*
 * Open and lock a ring, and find its state and whether it may be removed.  This may change the
 * working directory, to the data directory that owns the ring.
 */
static RingStatus
classify_ring(RingFile *file, const RingEntry *entry)
{
	ringfile_open(file, entry->path);
	contents_lock_and_read(file, false);
	if (file->condition == RING_LOCKED)
		return (RingStatus){"in_use", "A running server is using it."};
	if (file->condition == RING_DENIED || (file->condition == RING_UNREADABLE && !file->has_header))
		return (RingStatus){"inaccessible", file->problem, file->condition == RING_UNREADABLE};
	if (file->condition == RING_NEWER)
		return (RingStatus){"newer_format", file->problem};
	if (entry->orphan)
		return (RingStatus){"orphan",
							contents_is_empty(file) ?
								NULL :
								"It was set aside, but may still hold commits.",
							true};
	if (!file->has_header)
		return (RingStatus){"damaged",
							contents_may_hold_wal(file) ?
								"Its header is damaged, but it may still hold commits." :
								NULL,
							true};
	if (chdir(file->header.owner.path) != 0 || access("global/pg_control", F_OK) != 0)
		return (
			RingStatus){"owner_not_found",
						"Its data directory was not found, but may be unmounted, moved or in a container.",
						true};
	if (is_needed(file))
		return (RingStatus){"needed", "Its data directory has crashed, and needs it to start."};

	/* The cluster that made the ring may have been moved away, together with its marker. */
	if (!unused_rings_is_ours(file) ||
		!(contents_is_empty(file) || note_is_spent(file->header.nonce)))
		return (
			RingStatus){"owner_not_found",
						"Another cluster has the path of its data directory, which may have been moved.",
						true};
	return (RingStatus){"abandoned", NULL};
}

int
rings_list_command(const Options *options)
{
	int count;
	RingEntry *entries = list_directory(options->argument ? make_absolute_path(options->argument) :
															config_ring_directory(options),
										&count);

	for (int i = 0; i < count; i++)
	{
		RingFile file;
		RingStatus status = classify_ring(&file, &entries[i]);
		struct stat st;

		if (i > 0 && !options->json)
			putchar('\n');
		output_begin(options->json);
		output_text("nonce", psprintf(NONCE_FORMAT, NONCE_ARG(entries[i].nonce)));
		output_text("state", status.state);
		output_text("owner", file.has_header ? file.header.owner.path : NULL);
		output_text("ring_file", file.path);
		output_number("file_bytes", stat(file.path, &st) == 0 ? st.st_size : 0);
		if (file.condition == RING_OK)
			output_number("undrained_bytes",
						  status.keep_because == NULL || contents_is_empty(&file) ?
							  0 :
							  file.end - file.start);
		else
			output_text("undrained_bytes", NULL);
		output_end();
		ringfile_close(&file);
	}
	if (count == 0 && !options->json)
		printf("There are no ring files.\n");
	return EXIT_OK;
}

int
rings_remove_command(const Options *options)
{
	const char *directory = config_ring_directory(options);
	RingEntry *entries;
	uint64 nonce;
	int count;

	if (!header_parse_nonce(options->argument, &nonce))
		ereport(FATAL, errmsg("\"%s\" is not a nonce", options->argument),
				errhint("A nonce has 16 hexadecimal digits.  \"pg_nvwal list\" shows them."));
	entries = list_directory(directory, &count);
	for (int i = 0; i < count; i++)
	{
		RingFile file;
		RingStatus status;

		if (entries[i].nonce != nonce)
			continue;
		status = classify_ring(&file, &entries[i]);
		if (status.keep_because != NULL && !(status.can_force && options->force))
			ereport(FATAL, errmsg("will not remove ring file \"%s\"", file.path),
					errdetail("%s", status.keep_because),
					errhint("%s",
							status.can_force ?
								"If no cluster will need its commits, use --force." :
								"A clean stop of its server removes it, and so does \"pg_nvwal drain\" after a crash."));
		if (unlink(file.path) != 0)
			file_error("remove file", file.path);
		printf("Removed \"%s\".\n", file.path);
		return EXIT_OK;
	}
	ereport(FATAL,
			errmsg("there is no ring " NONCE_FORMAT " in \"%s\"", NONCE_ARG(nonce), directory),
			errhint("\"pg_nvwal list\" shows the rings in a directory."));
}
