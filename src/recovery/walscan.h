/*-------------------------------------------------------------------------
 *
 * walscan.h
 *	  Find out how far a stopped cluster's WAL is intact.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WALSCAN_H
#define NVWAL_WALSCAN_H

#include "catalog/pg_control.h"
#include "ring/ringfile.h"

/* A limit that lets the scan go on until the WAL ends. */
#define WALSCAN_NO_LIMIT PG_UINT64_MAX

typedef struct WalScanResult
{
	/* The WAL is intact up to the limit, and any ring could be read and agrees with pg_wal. */
	bool reached_limit;

	bool skipped;				  /* there is earlier WAL that was not read */
	XLogRecPtr last_record_start; /* of the last intact record */
	XLogRecPtr last_record_end;
	bool last_record_is_switch;
	XLogRecPtr resume_at; /* where crash recovery would write next */

	/* A valid record of pg_wal that the ring would change, or invalid */
	XLogRecPtr contradicted_at;
} WalScanResult;

extern WalScanResult walscan(const ControlFileData *control, TimeLineID timeline, RingFile *ring,
							 XLogRecPtr limit, bool quick);
extern void walscan_extend(const ControlFileData *control, RingFile *ring, bool quick);
extern XLogRecPtr walscan_join(const ControlFileData *control, RingFile *ring);
extern bool walscan_has_segment_before(const ControlFileData *control, const RingFile *ring);
extern bool walscan_covers(const ControlFileData *control, TimeLineID timeline, XLogRecPtr upto);
extern bool walscan_history_includes(TimeLineID current, TimeLineID earlier, XLogRecPtr upto);

#endif
