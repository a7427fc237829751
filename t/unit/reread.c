/* An SQL function that reads WAL pages from the buffers while they are evicted. */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogprovider.h"
#include "fmgr.h"
#include "miscadmin.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(torn_rereads);

static bool
read_page(PGAlignedXLogBlock *page, XLogRecPtr lsn)
{
	CHECK_FOR_INTERRUPTS();
	return WALReadFromBuffers(page->data, lsn, XLOG_BLCKSZ, GetWALInsertionTimeLine()) ==
		   XLOG_BLCKSZ;
}

/* Read so many finished pages until each is gone, and count the copies that differ. */
Datum
torn_rereads(PG_FUNCTION_ARGS)
{
	PGAlignedXLogBlock first;
	PGAlignedXLogBlock again;
	int torn = 0;

	for (int pages = PG_GETARG_INT32(0); pages > 0;)
	{
		XLogRecPtr finished = XLogWaitForInsertions(GetXLogInsertEndRecPtr());
		XLogRecPtr lsn = finished - finished % XLOG_BLCKSZ - XLOG_BLCKSZ;

		if (!read_page(&first, lsn))
			continue;
		while (read_page(&again, lsn))
			torn += memcmp(first.data, again.data, XLOG_BLCKSZ) != 0;
		pages--;
	}
	PG_RETURN_INT32(torn);
}
