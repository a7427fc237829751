/*-------------------------------------------------------------------------
 *
 * errand.h
 *	  Run a job in a child process, and wait only so long for it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ERRAND_H
#define NVWAL_ERRAND_H

#define ERRAND_STUCK (-1)	  /* it is still running */
#define ERRAND_LOST (-2)	  /* it was killed, or could not be started */
#define ERRAND_BUS_ERROR (-3) /* it touched a bad block of a mapping */

extern void *errand_share(Size size);
extern int errand_run(int (*job)(void), int seconds);
extern bool errand_is_dead(pid_t pid);

#endif
