/*-------------------------------------------------------------------------
 *
 * ring_lock.h
 *	  Hold the lock of the ring's file for all the server's processes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RING_LOCK_H
#define NVWAL_RING_LOCK_H

extern void ringlock_open(void);
extern void ringlock_close(void);
extern int ringlock_sender(void);
extern bool ringlock_hold(int fd);
extern int ringlock_copy(void);
extern void ringlock_release(void);

#endif
