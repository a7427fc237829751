/*
 * Another extension with transaction callbacks.  At PRE_COMMIT it runs bystander.sql.  At COMMIT,
 * with bystander.stop on, it stops its process.  With bystander.late on, the callback for that is
 * registered only during PRE_COMMIT.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static char *sql;
static bool stops;
static bool is_late;

static void
stop_at_commit(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && stops)
		raise(SIGSTOP);
}

static void
on_event(XactEvent event, void *arg)
{
	if (!is_late)
		stop_at_commit(event, arg);
	if (event != XACT_EVENT_PRE_COMMIT || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	if (is_late)
		RegisterXactCallback(stop_at_commit, NULL);
	if (sql[0] == '\0')
		return;

	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(sql, false, 0);
	PopActiveSnapshot();
	SPI_finish();
}

void
_PG_init(void)
{
	DefineCustomStringVariable("bystander.sql", "", NULL, &sql, "", PGC_USERSET, 0, NULL, NULL,
							   NULL);
	DefineCustomBoolVariable("bystander.stop", "", NULL, &stops, false, PGC_USERSET, 0, NULL, NULL,
							 NULL);
	DefineCustomBoolVariable("bystander.late", "", NULL, &is_late, false, PGC_USERSET, 0, NULL,
							 NULL, NULL);
	RegisterXactCallback(on_event, NULL);
}
