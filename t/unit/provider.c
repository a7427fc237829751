/*
 * A WAL provider whose callbacks are all NULL.  With PROVIDER=event in the
 * environment, it has that one.
 */
#include "postgres.h"

#include "access/xlogprovider.h"
#include "fmgr.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static void
on_event(WalProviderEvent event)
{
	if (event == WAL_PROVIDER_END_OF_RECOVERY)
		elog(LOG, "the provider saw the end of recovery");
}

void
_PG_init(void)
{
	static WalProviderCallbacks callbacks;
	const char *kind = getenv("PROVIDER");

	if (kind != NULL && strcmp(kind, "event") == 0)
		callbacks.event = on_event;
	RegisterWalProvider(&callbacks);
}
