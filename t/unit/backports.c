/* Stand-ins for two SQL functions that the tests need and older majors lack. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/standby.h"
#include "utils/pg_lsn.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(pg_log_standby_snapshot);
PG_FUNCTION_INFO_V1(pg_buffercache_evict_all);

Datum
pg_log_standby_snapshot(PG_FUNCTION_ARGS)
{
	PG_RETURN_LSN(LogStandbySnapshot());
}

/* What the tests want of an eviction is the write. */
Datum
pg_buffercache_evict_all(PG_FUNCTION_ARGS)
{
	FlushDatabaseBuffers(MyDatabaseId);
	PG_RETURN_VOID();
}
