/*-------------------------------------------------------------------------
 *
 * activation.h
 *	  What is known of the ring's last activation, in shared memory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ACTIVATION_H
#define NVWAL_ACTIVATION_H

#include "access/xlogdefs.h"
#include "port/atomics.h"

typedef struct Activation
{
	pg_atomic_uint32 number;
	bool streaming;	   /* is it the walreceiver's ring? */
	bool switched_off; /* nvwal.enabled, as the watchdog last saw it */
	bool marker_says_waited;
	XLogRecPtr marker_says_written;
	int marker_error;		/* the errno with which the marker could not be made, or 0 */
	uint64 marker_retry_at; /* by timer_now() */
} Activation;

extern Activation *activation;

#endif
