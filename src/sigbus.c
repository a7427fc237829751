/*-------------------------------------------------------------------------
 *
 * sigbus.c
 *	  Name the ring when a bad block in it kills a process.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "nvwal.h"

/* The signal is reset on entry, so the process dies as it would have. */
static void
handle_sigbus(int signo, siginfo_t *info, void *context)
{
	uintptr_t offset = (uintptr_t) info->si_addr - (uintptr_t) nvwal_ring.base;

	if (nvwal_ring.base != NULL && info->si_code > 0 && offset < RING_DATA_OFFSET + nvwal_ring.size)
	{
		/* ereport is not safe here; PostgreSQL's own snprintf takes no lock. */
		char line[MAXPGPATH + 200];
		int length = snprintf(line, sizeof(line),
							  "nvwal: bus error at offset %zu of ring file \"%s\": it has a bad block, or was truncated\n",
							  (size_t) offset, nvwal_file.path);
		ssize_t written pg_attribute_unused() = write(STDERR_FILENO, line, length);
	}
	raise(signo);
}

/* Called in the postmaster, whose children inherit the handler. */
void
sigbus_watch_ring(void)
{
	struct sigaction action = {.sa_sigaction = handle_sigbus, .sa_flags = SA_SIGINFO | SA_RESETHAND};

	sigemptyset(&action.sa_mask);
	if (sigaction(SIGBUS, &action, NULL) != 0)
		elog(FATAL, "could not install a handler for SIGBUS: %m");
}
