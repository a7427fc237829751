/*
 * A WAL provider with next to no callbacks.  PROVIDER in the environment picks:
 *   empty   all of them are NULL
 *   short   its struct ends after "event", at the edge of unreadable memory
 *   base    it sets WalProvider itself, with such a struct of the first release
 *   long    it claims more callbacks than the server has
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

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

static WalProviderCallbacks *
before_guard_page(Size size)
{
	size_t page = getpagesize();
	char *area = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	WalProviderCallbacks *callbacks = (WalProviderCallbacks *) (area + page - size);

	if (area == MAP_FAILED || mprotect(area + page, page, PROT_NONE) != 0)
		elog(FATAL, "could not map a guard page: %m");
	callbacks->event = on_event;
	return callbacks;
}

void
_PG_init(void)
{
	static const WalProviderCallbacks empty;
	const Size short_size = offsetof(WalProviderCallbacks, persist);
	const char *kind = getenv("PROVIDER");

	if (kind == NULL || strcmp(kind, "empty") == 0)
		RegisterWalProvider(&empty, sizeof(empty));
	else if (strcmp(kind, "short") == 0)
		RegisterWalProvider(before_guard_page(short_size), short_size);
	else if (strcmp(kind, "base") == 0)
		WalProvider = before_guard_page(11 * sizeof(void *));
	else
		RegisterWalProvider(&empty, sizeof(empty) + sizeof(void *));
}
