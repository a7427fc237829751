/*-------------------------------------------------------------------------
 *
 * timer.h
 *	  The clock.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TIMER_H
#define NVWAL_TIMER_H

#include "access/xlog.h"
#include "port/compat.h"
#include "portability/instr_time.h"

/* One second, in the unit of timer_now(). */
#define SECOND UINT64CONST(1000000000)

/* Return the monotonic time in nanoseconds, which is never 0. */
static inline uint64
timer_now(void)
{
	instr_time time;

	INSTR_TIME_SET_CURRENT(time);
	return INSTR_TIME_GET_NANOSEC(time);
}

/* The time now, or zero unless track_wal_io_timing is on. */
static inline instr_time
timer_start(void)
{
	instr_time start;

	if (track_wal_io_timing)
		INSTR_TIME_SET_CURRENT(start);
	else
		INSTR_TIME_SET_ZERO(start);
	return start;
}

#endif
