/*-------------------------------------------------------------------------
 *
 * ringfile.c
 *	  Find, open, stamp, rename and remove ring files.
 *
 * A ring is named <system identifier>-<nonce>.ring, or .orphan once it is set aside.  Whoever
 * writes one, or reads its WAL, holds its flock.  Only the server that writes a flat ring maps it.
 * Everyone else reads it with pread(), so that a bad block is an error and not a SIGBUS.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/string.h"
#include "port/fileops.h"
#include "ring/ringfile.h"

/* Stamps: words that can be written to a part of the first page that no format uses. */
#define KEPT_OFFSET 2048
#define KEPT_WORD "restore"
#define UNPATCHED_OFFSET 2560
#define UNPATCHED_WORD "no hook"

/* Is this open ring on the same filesystem as that directory? */
bool
ringfile_shares_filesystem(const RingFile *file, const char *directory)
{
	struct stat ring;
	struct stat st;

	return fstat(file->fd, &ring) == 0 && stat(directory, &st) == 0 && ring.st_dev == st.st_dev;
}

/*
 * Was the ring made by this data directory?
 *
 * A snapshot of a volume keeps inode numbers and birth times, so in general the path must match
 * too.  But within one filesystem, those two are enough to identify a directory.  So if the ring
 * and the data directory share a filesystem, the path does not count.  A snapshot of that
 * filesystem thus owns its copy of the ring, wherever it is mounted.
 */
bool
ringfile_is_owned_by(const RingFile *file, const char *data_directory)
{
	const PathIdentity *recorded = &file->header.owner;
	PathIdentity owner;

	if (!file->has_header || !header_identify_file(data_directory, &owner) ||
		owner.inode != recorded->inode || owner.birth_time != recorded->birth_time)
		return false;
	return strcmp(owner.path, recorded->path) == 0 ||
		   (owner.birth_time != 0 && ringfile_shares_filesystem(file, data_directory));
}

static int
compare_entries(const void *a, const void *b)
{
	return strcmp(((const RingEntry *) a)->path, ((const RingEntry *) b)->path);
}

/* Return a directory's rings and orphans, sorted by name, or NULL with errno set on failure. */
RingEntry *
ringfile_list(const char *directory, int *count)
{
	DIR *dir = opendir(directory);
	RingEntry *entries;
	struct dirent *de;
	int saved_errno;

	*count = 0;
	if (dir == NULL)
		return NULL;
	entries = palloc(sizeof(RingEntry));
	while (errno = 0, (de = readdir(dir)) != NULL)
	{
		const char *dash = de->d_name + strspn(de->d_name, "0123456789");
		RingEntry *entry = &entries[*count];

		if (*dash != '-' || strspn(dash + 1, HEX_DIGITS) != NONCE_DIGITS)
			continue;
		entry->orphan = strcmp(dash + 1 + NONCE_DIGITS, ORPHAN_SUFFIX) == 0;
		if (!entry->orphan && strcmp(dash + 1 + NONCE_DIGITS, RING_SUFFIX) != 0)
			continue;
		entry->nonce = strtoull(dash + 1, NULL, 16);
		snprintf(entry->path, sizeof(entry->path), "%s/%s", directory, de->d_name);
		entries = repalloc(entries, (++*count + 1) * sizeof(RingEntry));
	}
	saved_errno = errno;
	closedir(dir);
	errno = saved_errno;
	if (errno != 0)
	{
		*count = 0;
		return NULL;
	}
	qsort(entries, *count, sizeof(RingEntry), compare_entries);
	return entries;
}

/* Record why a ring cannot be used. */
void
ringfile_reject(RingFile *file, RingCondition condition, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(file->problem, sizeof(file->problem), format, args);
	va_end(args);
	file->condition = condition;
}

/* Read exactly "count" bytes.  Returns false, with file->condition set, on failure. */
bool
ringfile_read_bytes(RingFile *file, void *buf, size_t count, off_t offset)
{
	ssize_t done = read_at(file->fd, buf, count, offset);

	/* On DAX a read fails as a whole, so go by blocks to find the bad one. */
	while ((size_t) done < count)
	{
		size_t wanted = Min(count - done, (size_t) (4096 - (offset + done) % 4096));
		ssize_t got = read_at(file->fd, (char *) buf + done, wanted, offset + done);

		done += got;
		if ((size_t) got < wanted)
			break;
	}
	if ((size_t) done == count)
		return true;
	if (errno == 0)
		ringfile_reject(file, RING_DAMAGED, "The file is truncated before offset %lld.",
						(long long) offset + (long long) count);
	else
		ringfile_reject(file, RING_UNREADABLE, "Reading at offset %lld failed: %m.",
						(long long) offset + done);
	return false;
}

static bool
has_stamp(const RingFile *file, const char *word, off_t offset)
{
	char found[sizeof(KEPT_WORD)];

	return read_at(file->fd, found, sizeof(found), offset) == sizeof(found) &&
		   strncmp(found, word, sizeof(found)) == 0;
}

/* Read and check the header.  Sets file->has_header, or else file->condition. */
static void
read_header(RingFile *file)
{
	const RingHeader *h = &file->header;

	if (!ringfile_read_bytes(file, &file->header, sizeof(RingHeader), 0))
		return;
	if (h->magic != RING_MAGIC)
		ringfile_reject(file, RING_DAMAGED, "The file does not begin with a ring header.");
	else if (h->version > RING_NEWEST_FORMAT)
		ringfile_reject(file, RING_NEWER,
						"The ring has format %u, and this nvwal knows formats up to %d.",
						h->version, RING_NEWEST_FORMAT);
	else if (h->crc != header_compute_crc(h))
		ringfile_reject(file, RING_DAMAGED, "The checksum of the ring header is wrong.");
	else if (h->version == 0 || h->size < RING_MIN_SIZE || h->size > RING_MAX_SIZE ||
			 h->owner.path[sizeof(h->owner.path) - 1] != '\0')
		ringfile_reject(file, RING_DAMAGED, "The ring header holds impossible values.");
	else
		file->has_header = true;
	file->is_unpatched = file->has_header && has_stamp(file, UNPATCHED_WORD, UNPATCHED_OFFSET);
}

/* Check the file's length.  Returns false, with file->condition set, if it is wrong. */
bool
ringfile_has_length(RingFile *file, off_t length)
{
	struct stat st;

	if (fstat(file->fd, &st) != 0 || st.st_size == length)
		return true;
	ringfile_reject(file, RING_DAMAGED, "The file has %lld bytes instead of %lld.",
					(long long) st.st_size, (long long) length);
	return false;
}

/* Open a ring and read its header.  Problems go to file->condition. */
void
ringfile_open(RingFile *file, const char *path)
{
	struct stat st;

	memset(file, 0, sizeof(*file));
	strlcpy(file->path, path, sizeof(file->path));
	file->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &st) != 0)
	{
		RingCondition condition = RING_UNREADABLE;

		if (errno == ENOENT)
			condition = RING_MISSING;
		else if (errno == EACCES || errno == EPERM)
			condition = RING_DENIED;
		ringfile_reject(file, condition, "Opening it failed: %m.");
	}
	else if (!S_ISREG(st.st_mode))
		ringfile_reject(file, RING_DAMAGED, "It is not a regular file.");
	else if (st.st_uid != geteuid() && st.st_uid != 0 && geteuid() != 0)
		/* In a directory such as /dev/shm, anyone could have put it there.  Root is trusted. */
		ringfile_reject(file, RING_DENIED, "The file belongs to another user.");
	else
		read_header(file);
}

/*
 * Write to the file and sync it.  Like the next two functions, this returns false with errno set
 * instead of raising an error.  A ring's device can be read-only, full or failing, and that must
 * not keep its commits from being recovered.
 */
bool
ringfile_write_durably(const RingFile *file, const void *buf, size_t count, off_t offset)
{
	int fd = open(file->path, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && pwrite(fd, buf, count, offset) == (ssize_t) count && fsync(fd) == 0;

	close_keeping_errno(fd);
	return done;
}

/* Sync the file's directory, to make its creation, renaming or removal durable. */
bool
ringfile_sync_name(const RingFile *file)
{
	char parent[MAXPGPATH];
	bool done;
	int fd;

	path_parent(file->path, parent);
	fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	done = fd >= 0 && fsync(fd) == 0;
	close_keeping_errno(fd);
	return done;
}

/*
 * Set a ring aside by durably renaming it to .orphan.  Otherwise a start that finds the ring
 * without a marker could conclude that someone had deleted the marker.
 */
bool
ringfile_orphan(RingFile *file)
{
	char parent[MAXPGPATH];
	char *path;

	path_parent(file->path, parent);
	path = psprintf("%s/" UINT64_FORMAT "-" NONCE_FORMAT ORPHAN_SUFFIX, parent,
					file->header.system_identifier, NONCE_ARG(file->header.nonce));
	if (rename(file->path, path) != 0)
		return false;
	strlcpy(file->path, path, sizeof(file->path));
	pfree(path);
	return ringfile_sync_name(file);
}

bool
ringfile_is_orphan(const RingFile *file)
{
	return pg_str_endswith(file->path, ORPHAN_SUFFIX);
}

/*
 * Stamp an orphan as one that a restore may apply, unlike a discarded one.  If the write fails,
 * the orphan is just treated as discarded.
 */
void
ringfile_keep_for_restore(const RingFile *file)
{
	(void) ringfile_write_durably(file, KEPT_WORD, sizeof(KEPT_WORD), KEPT_OFFSET);
}

bool
ringfile_is_kept_for_restore(const RingFile *file)
{
	return has_stamp(file, KEPT_WORD, KEPT_OFFSET);
}

/* Stamp a new ring as made without the hook.  Returns false with errno set on failure. */
bool
ringfile_stamp_unpatched(const RingFile *file)
{
	return ringfile_write_durably(file, UNPATCHED_WORD, sizeof(UNPATCHED_WORD), UNPATCHED_OFFSET);
}

/*
 * Unlink a ring, and return whether that worked.  A failure is a WARNING, unless the file was gone
 * already.  A crash can bring the file back until ringfile_sync_name() has been called.
 */
bool
ringfile_remove(const RingFile *file)
{
	if (unlink(file->path) == 0)
		return true;
	if (errno != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", file->path));
	return false;
}

void
ringfile_close(RingFile *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
	if (file->pieces != NULL)
		pfree(file->pieces);
	file->pieces = NULL;
	file->piece_count = 0;
}
