/*-------------------------------------------------------------------------
 *
 * activation.h
 *	  What is known of the ring's last activation, in shared memory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ACTIVATION_H
#define NVWAL_ACTIVATION_H

#include "port/atomics.h"

typedef struct Activation
{
	pg_atomic_uint32 number;
	bool streaming;	   /* is it the walreceiver's ring? */
	bool switched_off; /* nvwal.enabled, as the watchdog last saw it */
	bool marker_says_waited;
} Activation;

extern Activation *activation;

#endif
