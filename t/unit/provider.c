/*
 * A WAL provider whose callbacks are all NULL.  With PROVIDER=checkpointed in the
 * environment, it has that one.
 */
#include "postgres.h"

#include "access/xlogprovider.h"
#include "fmgr.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static void
checkpointed(bool startup)
{
	if (startup)
		elog(LOG, "the provider saw the end of recovery");
}

void
_PG_init(void)
{
	static WalProviderCallbacks callbacks;
	const char *kind = getenv("PROVIDER");

	if (kind != NULL && strcmp(kind, "checkpointed") == 0)
		callbacks.checkpointed = checkpointed;
	RegisterWalProvider(&callbacks);
}
