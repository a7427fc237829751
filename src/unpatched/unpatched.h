/*-------------------------------------------------------------------------
 *
 * unpatched.h
 *	  A server without the core hook.  Only unpatched_server is for other folders.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_UNPATCHED_H
#define NVWAL_UNPATCHED_H

#include "access/xlogdefs.h"
#include "port/server.h"

/* unpatched.c */
extern const Server unpatched_server;

/* callbacks.c */
extern bool callbacks_install(bool wants_ring);

/* placeholder.c */
extern void placeholder_share(bool has_ring);
extern int placeholder_count(void);
extern bool placeholder_claim(void);
extern void placeholder_copy_xids(void);
extern void placeholder_release(void);
extern void placeholder_wait_for_claimed(void);

/* session_locks.c */
extern void session_locks_install(void);
extern void session_locks_share(void);
extern bool session_locks_conflict(void);

/* wal_buffers.c */
typedef enum BufferCheckResult
{
	BUFFER_CHECK_PENDING,
	BUFFER_CHECK_PASSED,
	BUFFER_CHECK_FAILED,
} BufferCheckResult;

extern void wal_buffers_locate(void);
extern BufferCheckResult wal_buffers_verify(void);
extern XLogRecPtr wal_buffers_wait_for_insertions(XLogRecPtr upto);
extern bool wal_buffers_read_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline);

#endif
