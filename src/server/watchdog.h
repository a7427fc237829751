/*-------------------------------------------------------------------------
 *
 * watchdog.h
 *	  A background worker that looks after the ring once a second.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WATCHDOG_H
#define NVWAL_WATCHDOG_H

extern PGDLLEXPORT void nvwal_watchdog_main(Datum arg);
extern void watchdog_register(void);
extern void watchdog_require(void);

#endif
