/*-------------------------------------------------------------------------
 *
 * sigbus.c
 *	  Name the file when a bad block in one of our mappings kills a process.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "port/sigbus.h"

static struct
{
	const char *base;
	size_t size;
	const char *path;
} mappings[NUM_MAPPINGS];

/*
 * If the fault is in a watched mapping, say so on stderr.  Then raise the signal again.
 * SA_RESETHAND has restored the default action, so the process dies as it would have.
 */
static void
handle_sigbus(int signo, siginfo_t *info, void *context)
{
	/* si_addr is set only if the kernel raised the signal, which a positive si_code shows. */
	for (int kind = 0; kind < NUM_MAPPINGS && info->si_code > 0; kind++)
	{
		size_t offset = (uintptr_t) info->si_addr - (uintptr_t) mappings[kind].base;
		char line[MAXPGPATH + 200];
		int length;

		if (offset >= mappings[kind].size)
			continue;

		/* ereport is not safe here; PostgreSQL's own snprintf takes no lock. */
		length =
			snprintf(line, sizeof(line),
					 "nvwal: bus error at offset %zu of %s file \"%s\": its device failed there, its filesystem is full, or it was truncated\n",
					 offset, kind == MAPPING_RING ? "ring" : "segment", mappings[kind].path);
		if (write(STDERR_FILENO, line, length) < 0)
			break;
	}
	raise(signo);
}

/*
 * Watch a mapping in this process and its children, in place of any earlier mapping of the same
 * kind.  "path" must stay valid.
 */
void
sigbus_watch(MappingKind kind, const char *base, size_t size, const char *path)
{
	struct sigaction action = {.sa_sigaction = handle_sigbus,
							   .sa_flags = SA_SIGINFO | SA_RESETHAND};

	mappings[kind].base = base;
	mappings[kind].size = size;
	mappings[kind].path = path;
	sigemptyset(&action.sa_mask);
	if (sigaction(SIGBUS, &action, NULL) != 0)
		elog(FATAL, "could not install a handler for SIGBUS: %m");
}
