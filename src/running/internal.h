/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of this folder share only among themselves.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RUNNING_INTERNAL_H
#define NVWAL_RUNNING_INTERNAL_H

#include "access/xlogdefs.h"
#include "port/atomics.h"
#include "ring/writer.h"
#include "running/current_ring.h"

/* lifecycle.c: the last activation of the ring, in shared memory */
typedef struct Activation
{
	pg_atomic_uint32 number;		/* counts the attempts to activate */
	bool streaming;					/* did a standby's walreceiver activate the ring? */
	bool switched_off;				/* was nvwal.enabled off when the watchdog last looked? */
	bool marker_says_waited;		/* see lifecycle_record_standby_wait() */
	XLogRecPtr marker_says_written; /* see lifecycle_record_written() */
	int marker_error;				/* the errno with which the marker could not be made, or 0 */
	uint64 marker_retry_at;			/* no activation before this timer_now() */
} Activation;

extern Activation *activation;

/* log_collector.c */
extern void log_collector_watch_forks(void);
extern void log_collector_release_ring_lock(void);
extern void log_collector_free_ring_space(void);

/* page_images.c */
extern void page_images_share(void);
extern void page_images_read_checkpoint(void);
extern void page_images_poll_restartpoint(void);
extern void page_images_end_of_recovery(void);

/* ring_lock.c */
extern void ring_lock_open(void);
extern void ring_lock_close(void);
extern int ring_lock_sender(void);
extern bool ring_lock_hold(int fd);
extern int ring_lock_copy(void);
extern void ring_lock_release(void);

/* ring_setup.c */
extern void ring_setup_create(RingFile *file, const char *directory,
							  const ControlFileData *control);
extern void ring_setup_publish(const RingFile *file);
extern void ring_setup_report_failure(const ErrorData *error);
extern void ring_setup_report_stall(int seconds);

/* writer_support.c */
extern const RingHost ring_host;

extern void writer_support_share(void);

#endif
