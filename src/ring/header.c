/*-------------------------------------------------------------------------
 *
 * header.c
 *	  A ring's header: which cluster, run and data directory it belongs to.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "ring/header.h"

StaticAssertDecl(sizeof(RingHeader) == 1088, "the ring header is a stored format");

/* Return the CRC-32C of these bytes, as nvwal's stored formats use it. */
pg_crc32c
header_crc_of_bytes(const void *bytes, size_t count)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, count);
	FIN_CRC32C(crc);
	return crc;
}

pg_crc32c
header_compute_crc(const RingHeader *header)
{
	RingHeader copy = *header;

	copy.crc = 0;
	return header_crc_of_bytes(&copy, sizeof(copy));
}

/* Parse a nonce, ignoring white space around it.  Returns false if the text is not one. */
bool
header_parse_nonce(const char *text, uint64 *nonce)
{
	text += strspn(text, " \t\r\n");
	if (strspn(text, HEX_DIGITS) != NONCE_DIGITS ||
		text[NONCE_DIGITS + strspn(text + NONCE_DIGITS, " \t\r\n")] != '\0')
		return false;
	*nonce = strtoull(text, NULL, 16);
	return true;
}

/*
 * Get a file's path, inode number and birth time, as a header records them for the data directory
 * that owns the ring.  Returns false with errno set on failure.
 */
bool
header_identify_file(const char *file, PathIdentity *owner)
{
	char path[PATH_MAX];
	struct statx st;

	memset(owner, 0, sizeof(*owner));
	if (realpath(file, path) == NULL || statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &st) != 0)
		return false;
	strlcpy(owner->path, path, sizeof(owner->path));
	owner->inode = st.stx_ino;
	if (st.stx_mask & STATX_BTIME)
		owner->birth_time = st.stx_btime.tv_sec * UINT64CONST(1000000000) + st.stx_btime.tv_nsec;
	return true;
}
