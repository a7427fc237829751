/*-------------------------------------------------------------------------
 *
 * timer.h
 *	  Time WAL I/O only when the server is asked to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TIMER_H
#define NVWAL_TIMER_H

#include "access/xlog.h"
#include "portability/instr_time.h"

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
