/*-------------------------------------------------------------------------
 *
 * collector.h
 *	  Keep the log collector from holding on to a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_COLLECTOR_H
#define NVWAL_COLLECTOR_H

extern void collector_watch_forks(void);
extern void collector_take_ring_away(void);
extern void collector_free_space(void);

#endif
