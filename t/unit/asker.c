/*
 * A background worker with a database, as pglogical's apply workers are.  It logs the flush
 * position that it is told.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(start_asker);
extern PGDLLEXPORT void asker_main(Datum database);

void
asker_main(Datum database)
{
	XLogRecPtr told;

	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	told = GetFlushRecPtr(NULL);
	elog(LOG, "the worker was told %X/%X", LSN_FORMAT_ARGS(told));
}

/* The argument is the path of this library. */
Datum
start_asker(PG_FUNCTION_ARGS)
{
	BackgroundWorker worker = {
		.bgw_name = "asker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_function_name = "asker_main",
		.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId),
	};

	strlcpy(worker.bgw_library_name, PG_GETARG_CSTRING(0), sizeof(worker.bgw_library_name));
	PG_RETURN_BOOL(RegisterDynamicBackgroundWorker(&worker, NULL));
}
