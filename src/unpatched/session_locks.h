/*-------------------------------------------------------------------------
 *
 * session_locks.h
 *	  Keep ring commits out of the way of CREATE INDEX CONCURRENTLY.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SESSION_LOCKS_H
#define NVWAL_SESSION_LOCKS_H

extern void session_locks_install(void);
extern void session_locks_share(void);
extern bool session_locks_conflict(void);

#endif
