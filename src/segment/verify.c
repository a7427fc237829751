/*-------------------------------------------------------------------------
 *
 * verify.c
 *	  Check WAL on its way out of a ring that is the WAL buffers.
 *
 * Such a ring is a file, which another program can overwrite.  The drain therefore
 * works from a private copy, and passes each page of it through here first.  A record
 * is checked before its last byte is written, so pg_wal never gets a whole bad one.
 * A page is written again as it fills, and what it had before must not have changed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogrecord.h"
#include "catalog/pg_control.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "segment/segcheck.h"
#include "segment/verify.h"

/* How far the check has got.  In shared memory, changed under WALWriteLock. */
typedef struct Verifier
{
	XLogRecPtr upto;	 /* InvalidXLogRecPtr before the first write */
	pg_crc32c page_crc;	 /* of the page's bytes before "upto" */
	XLogRecPtr previous; /* the last whole record, if one is known */
	XLogRecPtr resume;	 /* what is before this, and after that record, is padding */

	/* The record that is not whole yet */
	XLogRecPtr start;
	uint32 seen; /* how many of its bytes; 0 if there is none */
	XLogRecord header;
	pg_crc32c crc;

	/* For readers, which take no lock: the CRC of each whole page before "sealed". */
	pg_atomic_uint64 sealed;
	uint32 page_count;
	pg_crc32c page_crcs[FLEXIBLE_ARRAY_MEMBER];
} Verifier;

static Verifier *verifier;

/* "pages" is the size of the ring, or 0 if the WAL buffers are no ring. */
void
verify_share(int pages)
{
	verifier = shmem_share("nvwal verifier",
						   offsetof(Verifier, page_crcs) + pages * sizeof(pg_crc32c));
	if (verifier != NULL)
		verifier->page_count = pages;
}

static pg_crc32c
crc_of(const char *bytes, size_t count)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, count);
	return crc;
}

static void
damaged(XLogRecPtr lsn, const char *why)
{
	ereport(PANIC, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("ring file \"%s\" is damaged at %X/%X", segment_setup.ring_path,
				   LSN_FORMAT_ARGS(lsn)),
			errdetail("%s  The damage has not been written to pg_wal.", why),
			errhint(
				"Find what writes to the ring directory, and check its device.  The next start says whether commits are lost."));
}

/* Unless that has been done: new WAL begins at "lsn", after what recovery left on its page. */
void
verify_begin(const char *buffers, Size size, XLogRecPtr lsn)
{
	if (verifier->upto != InvalidXLogRecPtr)
		return;
	verifier->upto = lsn;
	verifier->page_crc = crc_of(buffers + (lsn - lsn % XLOG_BLCKSZ) % size, lsn % XLOG_BLCKSZ);
}

/* Returns its size. */
static size_t
check_page_header(const char *page, XLogRecPtr lsn, TimeLineID timeline)
{
	const XLogLongPageHeaderData *more = (const XLogLongPageHeaderData *) page;
	const XLogPageHeaderData *header = &more->std;
	uint32 rest = verifier->seen > 0 ? verifier->header.xl_tot_len - verifier->seen : 0;
	bool is_long = XLogSegmentOffset(lsn, wal_segment_size) == 0;
	uint16 flags = (is_long ? XLP_LONG_HEADER : 0) | (rest > 0 ? XLP_FIRST_IS_CONTRECORD : 0);
	uint16 optional = XLP_BKP_REMOVABLE | (rest > 0 ? 0 : XLP_FIRST_IS_OVERWRITE_CONTRECORD);

	if (header->xlp_magic != XLOG_PAGE_MAGIC || (header->xlp_info & ~optional) != flags ||
		header->xlp_tli != timeline || header->xlp_pageaddr != lsn || header->xlp_rem_len != rest ||
		(is_long &&
		 (more->xlp_sysid != GetSystemIdentifier() ||
		  more->xlp_seg_size != (uint32) wal_segment_size || more->xlp_xlog_blcksz != XLOG_BLCKSZ)))
		damaged(lsn, "The header of that page is wrong.");
	return is_long ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
}

static void
end_record(XLogRecPtr end)
{
	Verifier *v = verifier;
	bool is_switch = v->header.xl_rmid == RM_XLOG_ID &&
					 (v->header.xl_info & ~XLR_INFO_MASK) == XLOG_SWITCH;

	COMP_CRC32C(v->crc, &v->header, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(v->crc);
	if (!EQ_CRC32C(v->crc, v->header.xl_crc))
		damaged(v->start, "The checksum of that record is wrong.");
	v->previous = v->start;
	v->resume = is_switch ? TYPEALIGN64(wal_segment_size, end) : MAXALIGN64(end);
	v->seen = 0;
}

/* Take the next bytes of a record's header or data, and return how many. */
static size_t
consume(const char *bytes, XLogRecPtr lsn, size_t available)
{
	Verifier *v = verifier;
	size_t count;

	if (v->seen == 0)
	{
		v->start = lsn;
		INIT_CRC32C(v->crc);
	}
	if (v->seen < SizeOfXLogRecord)
	{
		count = Min(available, SizeOfXLogRecord - v->seen);
		memcpy((char *) &v->header + v->seen, bytes, count);

		/* The link tells a record from a valid one of an earlier lap. */
		if (v->header.xl_tot_len < SizeOfXLogRecord ||
			(v->seen + count == SizeOfXLogRecord && v->previous != InvalidXLogRecPtr &&
			 v->header.xl_prev != v->previous))
			damaged(v->start, "The header of that record is wrong.");
	}
	else
	{
		count = Min(available, v->header.xl_tot_len - v->seen);
		COMP_CRC32C(v->crc, bytes, count);
	}
	v->seen += count;
	if (v->seen == v->header.xl_tot_len)
		end_record(lsn + count);
	return count;
}

/* Check a copy of the page at "lsn", whose first "length" bytes are finished WAL, or PANIC. */
void
verify_page(const char *page, XLogRecPtr lsn, size_t length, TimeLineID timeline)
{
	Verifier *v = verifier;
	size_t old = v->upto - lsn;
	size_t at = old;

	Assert(v->upto >= lsn && old <= length);
	if (old == 0)
		INIT_CRC32C(v->page_crc);
	else if (!EQ_CRC32C(crc_of(page, old), v->page_crc))
		damaged(lsn, "That page has changed since it was last written.");
	if (old == 0 && lsn >= v->resume)
		at = check_page_header(page, lsn, timeline);
	while (at < length)
		at += lsn + at < v->resume ? v->resume - (lsn + at) :
									 consume(page + at, lsn + at, length - at);

	/* Only a page's end can cut a finished insertion. */
	if (v->seen > 0 && length < XLOG_BLCKSZ)
		damaged(v->start, "The length of that record is wrong.");

	COMP_CRC32C(v->page_crc, page + old, length - old);
	v->upto = lsn + length;
	if (length == XLOG_BLCKSZ)
		v->page_crcs[lsn / XLOG_BLCKSZ % v->page_count] = v->page_crc;
}

/* All that has been checked is in its file now. */
void
verify_written(void)
{
	pg_write_barrier(); /* the CRCs before the position that vouches for them */
	pg_atomic_write_u64(&verifier->sealed, verifier->upto - verifier->upto % XLOG_BLCKSZ);
}

/* Has the whole page that holds "lsn" been checked and written? */
bool
verify_is_sealed(XLogRecPtr lsn)
{
	return lsn < pg_atomic_read_u64(&verifier->sealed);
}

/* Is this copy of a sealed page as it was when it was checked? */
bool
verify_sealed_page(const char *page, XLogRecPtr lsn)
{
	pg_read_barrier(); /* after the caller's look at "sealed" */
	return EQ_CRC32C(crc_of(page, XLOG_BLCKSZ),
					 verifier->page_crcs[lsn / XLOG_BLCKSZ % verifier->page_count]);
}
