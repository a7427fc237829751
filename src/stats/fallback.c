/*-------------------------------------------------------------------------
 *
 * fallback.c
 *	  The names of the reasons why a commit waited for pg_wal.  Their enum is in stats.h.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "stats/stats.h"

/* As pg_stat_nvwal_fallbacks shows them, and docs/monitoring.md explains. */
const char *const fallback_names[NUM_FALLBACKS] = {
	[FALLBACK_NO_RING] = "no_ring",
	[FALLBACK_DISABLED] = "disabled",
	[FALLBACK_RING_INACTIVE] = "ring_inactive",
	[FALLBACK_USE_RING_OFF] = "use_ring_off",
	[FALLBACK_RING_FULL] = "ring_full",
	[FALLBACK_TOO_LARGE] = "too_large",
	[FALLBACK_CHANGES_FILES] = "changes_files",
	[FALLBACK_TWO_PHASE] = "two_phase",
	[FALLBACK_ROW_LOCKS] = "row_locks",
	[FALLBACK_WAITS_FOR_STANDBY] = "waits_for_standby",
	[FALLBACK_NO_SYNCHRONOUS_STANDBY] = "no_synchronous_standby",
	[FALLBACK_LOCAL_COMMIT] = "local_commit",
	[FALLBACK_NOT_ACKNOWLEDGED] = "not_acknowledged",
	[FALLBACK_DEVICE_FAILED] = "device_failed",
	[FALLBACK_DEVICE_STALLED] = "device_stalled",
	[FALLBACK_NEEDS_HOOK] = "needs_hook",
	[FALLBACK_CONCURRENT_DDL] = "concurrent_ddl",
	[FALLBACK_NO_PLACEHOLDER] = "no_placeholder",
	[FALLBACK_DRAIN_TOO_SLOW] = "drain_too_slow",
};
