/*-------------------------------------------------------------------------
 *
 * errand.h
 *	  Run a job in a child process, and wait only so long for it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ERRAND_H
#define NVWAL_ERRAND_H

/* Results of an errand whose job has not returned a value. */
#define ERRAND_STUCK (-1)	  /* it has not finished yet */
#define ERRAND_LOST (-2)	  /* it was killed, or could not be started */
#define ERRAND_BUS_ERROR (-3) /* it touched a bad block of a mapping */

typedef struct Errand
{
	pid_t pid; /* or -1 if it could not be started */
	int answer_fd;
} Errand;

/* In the child: a descriptor of the ring's file that shares its lock, or -1 if there is none. */
extern int errand_ring_fd;

/*
 * A job may set this to clean up if it is cancelled.  It is called from a signal handler, which
 * runs only when the job's system call has returned, perhaps much later.
 */
extern void (*errand_on_cancel)(void);

extern void *errand_share(Size size);
extern Errand errand_start(int (*job)(void), bool releases_ring_lock);
extern int errand_await(Errand *errand, int milliseconds);
extern void errand_cancel(Errand *errand);
extern void errand_reap_cancelled(void);
extern int errand_finish(Errand errand, int seconds);
extern int errand_run(int (*job)(void), int seconds);
extern bool errand_is_dead(pid_t pid);

#endif
