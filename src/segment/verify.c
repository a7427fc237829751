/*-------------------------------------------------------------------------
 *
 * verify.c
 *	  Check WAL on its way out of a ring that is the WAL buffers.
 *
 * In mode "mapped" the WAL buffers are a file, which another program can overwrite.  A primary's
 * drain therefore makes a private copy of each page, and passes it through here before writing it.
 * We check page headers, record headers and record CRCs, and PANIC on a mismatch.  A record is
 * checked before its last byte is written, so the drain never writes a complete damaged record.
 *
 * A page is written several times as it fills, so we also check that the part written before has
 * not changed.  Once a page is full and written, it is "sealed".  Its CRC is kept, so that WAL
 * readers can check what they copy from the buffers later.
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
	XLogRecPtr upto;		/* InvalidXLogRecPtr before the first write */
	pg_crc32c page_crc;		/* of the page's bytes before "upto" */
	XLogRecPtr previous;	/* start of the last whole record, if one is known */
	XLogRecPtr next_record; /* the padding after that record ends here */

	/* The record being checked, which may span several pages and writes */
	XLogRecPtr start;
	uint32 bytes_seen; /* its bytes so far; 0 between records */
	XLogRecord header;
	pg_crc32c crc;

	/* For readers, which take no lock: the CRC of each whole page before "sealed". */
	pg_atomic_uint64 sealed;
	uint32 page_count;
	pg_crc32c page_crcs[FLEXIBLE_ARRAY_MEMBER];
} Verifier;

static Verifier *verifier;

/* Request or set up shared memory.  "pages" is the ring's size in mode "mapped", else 0. */
void
verify_share(int pages)
{
	verifier = shmem_share("nvwal verifier",
						   offsetof(Verifier, page_crcs) + pages * sizeof(pg_crc32c));
	if (verifier != NULL)
		verifier->page_count = pages;
}

static pg_crc32c
compute_crc(const char *bytes, size_t count)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, count);
	return crc;
}

static void
report_damage(XLogRecPtr lsn, const char *why)
{
	ereport(PANIC, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("ring file \"%s\" is damaged at %X/%X", segment_setup.ring_path,
				   LSN_FORMAT_ARGS(lsn)),
			errdetail("%s  The damage has not been written to pg_wal.", why),
			errhint(
				"Find what writes to the ring directory, and check its device.  The next start says whether commits are lost."));
}

/*
 * On the first call, start checking at "lsn", where new WAL begins.  The bytes before it on the
 * same page were put there by recovery, and are trusted.  Later calls do nothing.
 */
void
verify_begin(const char *buffers, Size size, XLogRecPtr lsn)
{
	if (verifier->upto != InvalidXLogRecPtr)
		return;
	verifier->upto = lsn;
	verifier->page_crc = compute_crc(buffers + (lsn - lsn % XLOG_BLCKSZ) % size, lsn % XLOG_BLCKSZ);
}

/* Check the header of the page at "lsn", and return the header's size. */
static size_t
check_page_header(const char *page, XLogRecPtr lsn, TimeLineID timeline)
{
	const XLogLongPageHeaderData *long_header = (const XLogLongPageHeaderData *) page;
	const XLogPageHeaderData *header = &long_header->std;
	uint32 rem_len = verifier->bytes_seen > 0 ? verifier->header.xl_tot_len - verifier->bytes_seen :
												0;
	bool is_long = XLogSegmentOffset(lsn, wal_segment_size) == 0;
	uint16 flags = (is_long ? XLP_LONG_HEADER : 0) | (rem_len > 0 ? XLP_FIRST_IS_CONTRECORD : 0);
	uint16 optional = XLP_BKP_REMOVABLE | (rem_len > 0 ? 0 : XLP_FIRST_IS_OVERWRITE_CONTRECORD);

	if (header->xlp_magic != XLOG_PAGE_MAGIC || (header->xlp_info & ~optional) != flags ||
		header->xlp_tli != timeline || header->xlp_pageaddr != lsn ||
		header->xlp_rem_len != rem_len ||
		(is_long && (long_header->xlp_sysid != GetSystemIdentifier() ||
					 long_header->xlp_seg_size != (uint32) wal_segment_size ||
					 long_header->xlp_xlog_blcksz != XLOG_BLCKSZ)))
		report_damage(lsn, "The header of that page is wrong.");
	return is_long ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
}

/* Check the CRC of the record that ends at "end", and work out where the next begins. */
static void
end_record(XLogRecPtr end)
{
	Verifier *v = verifier;
	bool is_switch = v->header.xl_rmid == RM_XLOG_ID &&
					 (v->header.xl_info & ~XLR_INFO_MASK) == XLOG_SWITCH;

	COMP_CRC32C(v->crc, &v->header, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(v->crc);
	if (!EQ_CRC32C(v->crc, v->header.xl_crc))
		report_damage(v->start, "The checksum of that record is wrong.");
	v->previous = v->start;
	v->next_record = is_switch ? TYPEALIGN64(wal_segment_size, end) : MAXALIGN64(end);
	v->bytes_seen = 0;
}

/* Process the next bytes of a record's header or data, and return how many were consumed. */
static size_t
check_record_bytes(const char *bytes, XLogRecPtr lsn, size_t available)
{
	Verifier *v = verifier;
	size_t count;

	if (v->bytes_seen == 0)
	{
		v->start = lsn;
		INIT_CRC32C(v->crc);
	}
	if (v->bytes_seen < SizeOfXLogRecord)
	{
		count = Min(available, SizeOfXLogRecord - v->bytes_seen);
		memcpy((char *) &v->header + v->bytes_seen, bytes, count);

		/* xl_prev exposes a valid record that is left over from before the ring wrapped. */
		if (v->header.xl_tot_len < SizeOfXLogRecord ||
			(v->bytes_seen + count == SizeOfXLogRecord && v->previous != InvalidXLogRecPtr &&
			 v->header.xl_prev != v->previous))
			report_damage(v->start, "The header of that record is wrong.");
	}
	else
	{
		count = Min(available, v->header.xl_tot_len - v->bytes_seen);
		COMP_CRC32C(v->crc, bytes, count);
	}
	v->bytes_seen += count;
	if (v->bytes_seen == v->header.xl_tot_len)
		end_record(lsn + count);
	return count;
}

/* Check a copy of the page at "lsn", whose first "length" bytes are finished WAL, or PANIC. */
void
verify_page(const char *page, XLogRecPtr lsn, size_t length, TimeLineID timeline)
{
	Verifier *v = verifier;
	size_t checked = v->upto - lsn;
	size_t at = checked;

	Assert(v->upto >= lsn && checked <= length);
	if (checked == 0)
		INIT_CRC32C(v->page_crc);
	else if (!EQ_CRC32C(compute_crc(page, checked), v->page_crc))
		report_damage(lsn, "That page has changed since it was last written.");

	/* Check a new page's header.  The padding after a WAL switch has no headers. */
	if (checked == 0 && lsn >= v->next_record)
		at = check_page_header(page, lsn, timeline);
	while (at < length)
		at += lsn + at < v->next_record ? v->next_record - (lsn + at) :
										  check_record_bytes(page + at, lsn + at, length - at);

	/* A write ends inside a record only at a page boundary. */
	if (v->bytes_seen > 0 && length < XLOG_BLCKSZ)
		report_damage(v->start, "The length of that record is wrong.");

	COMP_CRC32C(v->page_crc, page + checked, length - checked);
	v->upto = lsn + length;
	if (length == XLOG_BLCKSZ)
		v->page_crcs[lsn / XLOG_BLCKSZ % v->page_count] = v->page_crc;
}

/* Report that all checked pages have been written to their segment, which seals the full ones. */
void
verify_mark_written(void)
{
	pg_write_barrier(); /* store the CRCs before "sealed"; see verify_sealed_page_matches() */
	pg_atomic_write_u64(&verifier->sealed, verifier->upto - verifier->upto % XLOG_BLCKSZ);
}

/* Has the whole page that holds "lsn" been checked and written? */
bool
verify_is_sealed(XLogRecPtr lsn)
{
	return lsn < pg_atomic_read_u64(&verifier->sealed);
}

/* Does this copy of a sealed page match the CRC that the drain saved for the page? */
bool
verify_sealed_page_matches(const char *page, XLogRecPtr lsn)
{
	pg_read_barrier(); /* read the CRC after the caller's read of "sealed" */
	return EQ_CRC32C(compute_crc(page, XLOG_BLCKSZ),
					 verifier->page_crcs[lsn / XLOG_BLCKSZ % verifier->page_count]);
}
