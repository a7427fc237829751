/*-------------------------------------------------------------------------
 *
 * fallback.h
 *	  Why a commit waited for pg_wal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FALLBACK_H
#define NVWAL_FALLBACK_H

typedef enum Fallback
{
	FALLBACK_NO_RING,
	FALLBACK_DISABLED,
	FALLBACK_RING_INACTIVE,
	FALLBACK_USE_RING_OFF,
	FALLBACK_RING_FULL,
	FALLBACK_TOO_LARGE,
	FALLBACK_CHANGES_FILES,
	FALLBACK_TWO_PHASE,
	FALLBACK_ROW_LOCKS,
	FALLBACK_WAITS_FOR_STANDBY,
	FALLBACK_NO_SYNCHRONOUS_STANDBY,
	FALLBACK_LOCAL_COMMIT,
	FALLBACK_NOT_ACKNOWLEDGED,
	FALLBACK_DEVICE_FAILED,
	FALLBACK_DEVICE_STALLED,
	NUM_FALLBACKS,
	FALLBACK_NONE,
} Fallback;

extern const char *const fallback_names[NUM_FALLBACKS];

#endif
