/*-------------------------------------------------------------------------
 *
 * ringfile.c
 *	  Ring files: finding, inspecting and retiring them.
 *
 * A ring is named <system identifier>-<nonce>.ring, or .orphan once it is set
 * aside.  Whoever uses one holds its flock.  A ring that is not ours to map is
 * read with pread, so that a bad block is an error and not a SIGBUS.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/fileops.h"
#include "ring/layout.h"
#include "ring/ringfile.h"

/* How long a dying server, or someone taking a look, may hold a lock. */
#define LOCK_PATIENCE_MS 2000

bool
ringfile_is_owned_by(const RingFile *file, const char *data_directory)
{
	RingOwner owner;

	return file->has_header && ring_owner_of(data_directory, &owner) &&
		   memcmp(&owner, &file->header.owner, sizeof(owner)) == 0;
}

static int
compare_entries(const void *a, const void *b)
{
	return strcmp(((const RingEntry *) a)->path, ((const RingEntry *) b)->path);
}

/* List a directory's rings by name.  Returns NULL with errno set on failure. */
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

static bool
read_bytes(RingFile *file, void *buf, size_t count, off_t offset)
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

static void
read_header(RingFile *file)
{
	const RingHeader *h = &file->header;

	if (!read_bytes(file, &file->header, sizeof(RingHeader), 0))
		return;
	if (h->magic != RING_MAGIC)
		ringfile_reject(file, RING_DAMAGED, "The file does not begin with a ring header.");
	else if (h->version > RING_VERSION)
		ringfile_reject(file, RING_NEWER,
						"The ring has format %u, and this nvwal knows formats up to %d.",
						h->version, RING_VERSION);
	else if (h->crc != ring_header_crc(h))
		ringfile_reject(file, RING_DAMAGED, "The checksum of the ring header is wrong.");
	else if (h->version != RING_VERSION || h->size < RING_MIN_SIZE || h->size > RING_MAX_SIZE ||
			 h->owner.path[sizeof(h->owner.path) - 1] != '\0')
		ringfile_reject(file, RING_DAMAGED, "The ring header holds impossible values.");
	else
		file->has_header = true;
}

static void
read_range(RingFile *file)
{
	struct stat st;

	if (!read_bytes(file, &file->start, sizeof(uint64), RING_START_OFFSET) ||
		!read_bytes(file, &file->end, sizeof(uint64), RING_END_OFFSET))
		return;
	if (fstat(file->fd, &st) == 0 && (uint64) st.st_size != RING_DATA_OFFSET + file->header.size)
		ringfile_reject(file, RING_DAMAGED, "The file has %lld bytes instead of " UINT64_FORMAT ".",
						(long long) st.st_size, RING_DATA_OFFSET + file->header.size);
	else if (file->end > file->start && file->end - file->start > file->header.size)
		ringfile_reject(file, RING_DAMAGED,
						"The range from %X/%X to %X/%X is larger than the ring.",
						LSN_FORMAT_ARGS(file->start), LSN_FORMAT_ARGS(file->end));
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

/* Lock an open ring, and only then read its range, which is now at rest. */
void
ringfile_lock(RingFile *file, bool patient)
{
	if (file->fd < 0 || file->condition == RING_DENIED)
		return;
	for (int waited = 0; flock(file->fd, LOCK_EX | LOCK_NB) != 0; waited += 20)
	{
		/* Where there are no locks, no server can have made or be using a ring. */
		if (errno == ENOLCK || errno == EOPNOTSUPP || errno == ENOSYS)
			break;
		if (errno != EWOULDBLOCK)
			file_error("lock file", file->path);
		if (!patient || waited >= LOCK_PATIENCE_MS)
		{
			ringfile_reject(file, RING_LOCKED, "Another process holds its lock.");
			return;
		}
		pg_usleep(20000L);
	}
	if (file->has_header)
		read_range(file);
}

/* Does this locked ring hold no WAL?  A half-made one is short, with no end. */
bool
ringfile_is_empty(const RingFile *file)
{
	if (file->condition == RING_DAMAGED)
		return file->has_header && file->end == InvalidXLogRecPtr;
	return file->condition == RING_OK && file->start >= file->end;
}

/* Read WAL out of [start, end).  A failure goes to file->condition. */
bool
ringfile_read(RingFile *file, XLogRecPtr lsn, char *buf, size_t count)
{
	size_t offset = lsn % file->header.size;
	size_t head = Min(count, file->header.size - offset);

	return read_bytes(file, buf, head, (off_t) (RING_DATA_OFFSET + offset)) &&
		   read_bytes(file, buf + head, count - head, RING_DATA_OFFSET);
}

static void
close_keeping_errno(int fd)
{
	int saved_errno = errno;

	if (fd >= 0)
		close(fd);
	errno = saved_errno;
}

/*
 * Durably empty a ring whose WAL is synced in pg_wal.  It keeps its end, so
 * a copy of the cluster that lacks that WAL is still refused.
 *
 * This and the next return false with errno set on failure: a ring's device can
 * be read-only, full or failing, and that must not stop a rescue.
 */
bool
ringfile_empty(const RingFile *file)
{
	XLogRecPtr start = Max(file->start, file->end);
	int fd = open(file->path, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && pwrite(fd, &start, sizeof(start), RING_START_OFFSET) == sizeof(start) &&
				fsync(fd) == 0;

	close_keeping_errno(fd);
	return done;
}

/* Durably set a ring aside, so that no start takes it for a lost marker's. */
bool
ringfile_orphan(RingFile *file)
{
	char parent[MAXPGPATH];
	char *path;
	bool done;
	int fd;

	path_parent(file->path, parent);
	path = psprintf("%s/" UINT64_FORMAT "-" NONCE_FORMAT ORPHAN_SUFFIX, parent,
					file->header.system_identifier, NONCE_ARG(file->header.nonce));
	if (rename(file->path, path) != 0)
		return false;
	strlcpy(file->path, path, sizeof(file->path));
	pfree(path);
	fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	done = fd >= 0 && fsync(fd) == 0;
	close_keeping_errno(fd);
	return done;
}

/* Might this file hold WAL, even though its header says nothing? */
bool
ringfile_has_range(RingFile *file)
{
	return read_at(file->fd, &file->start, sizeof(uint64), RING_START_OFFSET) == sizeof(uint64) &&
		   read_at(file->fd, &file->end, sizeof(uint64), RING_END_OFFSET) == sizeof(uint64) &&
		   file->start < file->end && file->end - file->start <= RING_MAX_SIZE;
}

/* Remove an empty ring.  If a crash brings it back, it is removed again. */
void
ringfile_remove(const RingFile *file)
{
	if (unlink(file->path) != 0 && errno != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove ring file \"%s\": %m", file->path));
}

void
ringfile_close(RingFile *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}
