/*-------------------------------------------------------------------------
 *
 * server.h
 *	  What differs between a server with the core hook and an unpatched one.
 *
 * There are two implementations, in src/patched and src/unpatched.  nvwal.c chooses one as the
 * library is loaded.  The rest of nvwal asks this struct what the server can do.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SERVER_H
#define NVWAL_SERVER_H

#include "access/xlogdefs.h"

/*
 * The most connection slots that nvwal takes in an unpatched server, for use as placeholders.  See
 * unpatched/placeholder.c.
 */
#define MAX_PLACEHOLDERS 16

typedef struct Server
{
	/*
	 * With the hook, nvwal can supply the WAL buffers, write segments and serve WAL readers.  The
	 * flush position includes the ring, and recovery can be held back or end on a new timeline.
	 */
	bool has_hook;

	/* Plug nvwal into the server.  Called from _PG_init(), once the settings are defined. */
	void (*install)(void);

	/*
	 * Request or set up this implementation's shared memory, as shmem_share() does.  Called after
	 * the rest of nvwal has done the same for its own.
	 */
	void (*share)(void);

	/* Return why this server cannot activate an otherwise good ring just now, or NULL. */
	const char *(*obstacle)(bool is_primary);

	/*
	 * Wait for all WAL insertions before "upto" to finish.  Returns the position up to which
	 * insertions have finished, which may be past "upto".  Acts as a full memory barrier.
	 */
	XLogRecPtr (*await_insertions)(XLogRecPtr upto);

	/*
	 * Copy inserted WAL that lies within one page, from the buffers or else from its segment.
	 * Returns false if it is in neither.  May be called in a critical section.
	 */
	bool (*read_page)(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline);

	/* Bring the ring's drained position up to date.  May be called in a critical section. */
	void (*poll_drained)(void);

	/*
	 * Check for events that core has no callback for.  The watchdog calls this whenever it wakes.
	 * Returns true to be called again soon.
	 */
	bool (*poll_events)(void);
} Server;

extern const Server *server;

#endif
