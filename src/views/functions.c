/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  The functions behind the views.
 *
 * These are the extension's SQL-callable functions.  Those with several columns return a
 * materialized set, even if it has one row.  Each of those builds a Row by appending columns with
 * the put_ functions, in the order of the SQL definition.
 *
 * A new release only appends columns.  So this library also serves an older version of the
 * extension, which sees the leading columns, until ALTER EXTENSION UPDATE is run.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/server.h"
#include "postmaster/bgworker.h"
#include "running/running.h"
#include "settings/settings.h"
#include "startup/startup.h"
#include "stats/stats.h"
#include "utils/acl.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "views/undrained.h"

PG_FUNCTION_INFO_V1(nvwal_get_stats);
PG_FUNCTION_INFO_V1(nvwal_get_readers);
PG_FUNCTION_INFO_V1(nvwal_get_status);
PG_FUNCTION_INFO_V1(nvwal_get_fallbacks);
PG_FUNCTION_INFO_V1(nvwal_get_undrained);
PG_FUNCTION_INFO_V1(nvwal_get_used);
PG_FUNCTION_INFO_V1(nvwal_get_latency);
PG_FUNCTION_INFO_V1(nvwal_get_core_hook);
PG_FUNCTION_INFO_V1(nvwal_drain);
PG_FUNCTION_INFO_V1(pg_stat_nvwal_reset);

#define MAX_COLUMNS 16

/* A result row, filled from left to right. */
typedef struct Row
{
	int count;
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

static void
require_preload(void)
{
	if (nvwal_shared == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("nvwal must be loaded via \"shared_preload_libraries\""),
				errhint("Add nvwal to \"shared_preload_libraries\" and restart the server."));
}

/* Append a column, which is NULL unless "present". */
static void
put_value(Row *row, bool present, Datum value)
{
	Assert(row->count < MAX_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = !present;
}

static void
put_text(Row *row, const char *text)
{
	put_value(row, text != NULL, text ? CStringGetTextDatum(text) : 0);
}

static void
put_count(Row *row, bool present, uint64 count)
{
	put_value(row, present, Int64GetDatum((int64) count));
}

static void
put_milliseconds(Row *row, bool present, uint64 nanoseconds)
{
	put_value(row, present, Float8GetDatum((double) nanoseconds / 1e6));
}

static void
put_lsn(Row *row, XLogRecPtr lsn)
{
	put_value(row, lsn != InvalidXLogRecPtr, LSNGetDatum(lsn));
}

static void
put_nonce(Row *row, uint64 nonce)
{
	put_text(row, nonce ? psprintf(NONCE_FORMAT, NONCE_ARG(nonce)) : NULL);
}

/* A path has no encoding: show bytes that this database cannot hold as "?". */
static void
put_path(Row *row, const char *path)
{
	char *text = path ? pstrdup(path) : NULL;

	for (char *rest = text; rest != NULL && *rest != '\0';)
	{
		rest += pg_encoding_verifymbstr(GetDatabaseEncoding(), rest, (int) strlen(rest));
		if (*rest != '\0')
			*rest = '?';
	}
	put_text(row, text);
}

/* Append the seven columns about WAL reads.  They are NULL without the core hook. */
static void
put_reads(Row *row, bool present, const uint64 *values)
{
	uint64 bytes = values[STAT_BUFFER_READ_BYTES] + values[STAT_FILE_READ_BYTES];

	present = present && server->has_hook;
	put_count(row, present, values[STAT_BUFFER_READS]);
	put_count(row, present, values[STAT_BUFFER_READ_BYTES]);
	put_milliseconds(row, present, values[STAT_BUFFER_READ_TIME]);
	put_count(row, present, values[STAT_FILE_READS]);
	put_count(row, present, values[STAT_FILE_READ_BYTES]);
	put_milliseconds(row, present, values[STAT_FILE_READ_TIME]);
	put_value(row, present && bytes > 0,
			  Float8GetDatum((double) values[STAT_BUFFER_READ_BYTES] / (double) Max(bytes, 1)));
}

static ReturnSetInfo *
begin_result(FunctionCallInfo fcinfo)
{
	require_preload();
	InitMaterializedSRF(fcinfo, 0);
	return (ReturnSetInfo *) fcinfo->resultinfo;
}

/* Add a row to the result, leaving out trailing columns that the SQL definition lacks. */
static void
emit_row(ReturnSetInfo *result, Row *row)
{
	if (result->setDesc->natts > row->count)
		elog(ERROR, "the nvwal extension is newer than the loaded library");
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

Datum
nvwal_get_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	uint64 values[NUM_STATS];
	TimestampTz reset_time = stats_totals(values);
	uint64 fallbacks = 0;
	Row row = {0};

	for (int reason = 0; reason < NUM_FALLBACKS; reason++)
		fallbacks += values[STAT_FALLBACKS + reason];
	put_reads(&row, true, values);
	put_count(&row, true, values[STAT_RING_COMMITS]);
	put_count(&row, true, fallbacks);
	put_count(&row, true, values[STAT_PERSIST_BYTES]);
	put_milliseconds(&row, true, values[STAT_PERSIST_TIME]);
	put_count(&row, true, values[STAT_RING_FULL]);
	put_value(&row, true, TimestampTzGetDatum(reset_time));
	emit_row(result, &row);
	return (Datum) 0;
}

Datum
nvwal_get_fallbacks(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	uint64 values[NUM_STATS];

	(void) stats_totals(values);
	for (int reason = 0; reason < NUM_FALLBACKS; reason++)
	{
		Row row = {0};

		put_text(&row, fallback_names[reason]);
		put_count(&row, true, values[STAT_FALLBACKS + reason]);
		emit_row(result, &row);
	}
	return (Datum) 0;
}

/*
 * Emit a row for each bucket of a wait histogram, with cumulative counts.  The element of "waits"
 * after the last bucket is the total time.
 */
static void
emit_histogram(ReturnSetInfo *result, const char *commit_path, const uint64 *waits)
{
	uint64 commits = 0;

	for (int bucket = 0; bucket < WAIT_BUCKETS; bucket++)
	{
		Row row = {0};

		commits += waits[bucket];
		put_text(&row, commit_path);
		if (bucket < WAIT_BUCKETS - 1)
			put_milliseconds(&row, true, stats_wait_bounds[bucket]);
		else
			put_value(&row, true, Float8GetDatum(get_float8_infinity()));
		put_count(&row, true, commits);
		put_milliseconds(&row, true, waits[WAIT_BUCKETS]);
		emit_row(result, &row);
	}
}

Datum
nvwal_get_latency(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	uint64 values[NUM_STATS];

	(void) stats_totals(values);
	emit_histogram(result, "ring", values + STAT_RING_WAITS);
	emit_histogram(result, "pg_wal", values + STAT_PG_WAL_WAITS);
	return (Datum) 0;
}

/*
 * Return each process's WAL reads.  As in pg_stat_activity, a row shows only the pid unless the
 * caller has the privileges of that process's user, or of pg_read_all_stats.
 */
Datum
nvwal_get_readers(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);

	for (int i = 1; i <= pgstat_fetch_stat_numbackends(); i++)
	{
		LocalPgBackendStatus *entry = pgstat_get_local_beentry_by_index(i);
		PgBackendStatus *status = &entry->backendStatus;
		bool visible = sees_all || has_privs_of_role(GetUserId(), status->st_userid);
		const char *type = status->st_backendType == B_BG_WORKER ?
							   GetBackgroundWorkerTypeByPid(status->st_procpid) :
							   GetBackendTypeDesc(status->st_backendType);
		uint64 values[NUM_STATS];
		Row row = {0};

		stats_of_process(compat_proc_number(entry), status->st_procpid, values);
		put_value(&row, true, Int32GetDatum(status->st_procpid));
		put_text(&row, visible ? type : NULL);
		put_reads(&row, visible, values);
		emit_row(result, &row);
	}
	return (Datum) 0;
}

/* Return why a ring that exists has not been activated. */
static const char *
waiting_reason(void)
{
	bool is_primary = !RecoveryInProgress();
	const char *obstacle = lifecycle_inactive_reason(is_primary);

	if (obstacle != NULL)
		return obstacle;
	if (health_is_stalled())
		return DEVICE_IS_STALLED;
	if (lifecycle_marker_error() != 0)
		return psprintf("the marker could not be made: %s", strerror(lifecycle_marker_error()));
	return is_primary ? "the watchdog has yet to activate it" :
						"in recovery, and no WAL is being streamed";
}

/* Return why there is no ring.  "failure" is why the last attempt to make one failed, or "". */
static const char *
no_ring_reason(const char *failure)
{
	if (!IsUnderPostmaster)
		return "single-user mode";
	if (settings.directory[0] == '\0')
		return "nvwal.directory is not set";
	if (settings.missing_hook_reason != NULL)
		return settings.missing_hook_reason;
	if (settings.ring_is_replaceable && !settings.enabled)
		return "nvwal.enabled is off";
	return failure[0] != '\0' ? failure : "the watchdog has yet to make a ring";
}

/*
 * Return why commits do not use the ring, or NULL if they do.  A stalled ring has a reason, but
 * is still shown as active, because crash recovery would need it.
 */
static const char *
inactive_reason(RingState state, const char *failure)
{
	switch (state)
	{
		case STATE_NO_RING:
			return no_ring_reason(failure);
		case STATE_WAITING:
			return waiting_reason();
		case STATE_ACTIVE:
			return health_is_stalled() ? DEVICE_IS_STALLED : NULL;
		case STATE_SWITCHING:
			return health_is_stalled() ? DEVICE_IS_STALLED : "it is being switched on or off";
		case STATE_STOPPED:
			return "shutting down";
		case STATE_RING_DELETED:
			return "the ring file was deleted";
		case STATE_MARKER_DELETED:
			return "the marker was deleted";
		case STATE_RING_DAMAGED:
			return "the ring file was damaged";
		case STATE_DEVICE_FAILED:
			return psprintf("the ring's device failed: %s", strerror(ring_error(&nvwal_ring)));
	}
	return NULL;
}

/*
 * Wait up to a second while the marker is being created or removed.  In that state the ring is
 * neither active nor inactive, and it is usually over soon.
 */
static void
wait_while_switching(void)
{
	for (int waited_ms = 0; ring_state() == STATE_SWITCHING && waited_ms < 1000; waited_ms++)
		pg_usleep(1000L);
}

Datum
nvwal_get_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	const StartReport *report = &nvwal_start_report;
	RingState state;
	char failure[sizeof(nvwal_shared->failure)];
	RingFile file;
	bool has_ring;
	bool sees_paths = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS);
	XLogRecPtr drained;
	XLogRecPtr durable;
	Row row = {0};

	wait_while_switching();
	LWLockAcquire(nvwal_copy_lock, LW_SHARED);
	state = ring_state();
	has_ring = ring_nonce() != 0;
	file = *nvwal_file;
	strlcpy(failure, nvwal_shared->failure, sizeof(failure));
	LWLockRelease(nvwal_copy_lock);

	drained = drain_position();
	durable = ring_durable_upto(&nvwal_ring);
	put_value(&row, true, BoolGetDatum(state == STATE_ACTIVE || state == STATE_SWITCHING));
	put_text(&row, inactive_reason(state, failure));
	put_text(&row, nvwal_ring.writer != NULL ? settings.medium->name : NULL);
	put_text(&row, nvwal_ring.writer != NULL ? settings.writer->mode : NULL);
	put_path(&row, has_ring && sees_paths ? file.path : NULL);
	put_nonce(&row, has_ring ? file.header.nonce : 0);
	put_count(&row, has_ring, file.header.size);
	put_lsn(&row, durable);
	put_lsn(&row, drained);
	put_count(&row, true, durable - drained);
	put_lsn(&row, report->recovered_from);
	put_lsn(&row, report->recovered_to);
	put_count(&row, true, report->recovered_to - report->recovered_from);
	put_nonce(&row, report->discarded_nonce);
	emit_row(result, &row);
	return (Datum) 0;
}

/* Return the number of commits that only the ring holds, and the age of the oldest. */
Datum
nvwal_get_undrained(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	Undrained undrained = undrained_count();
	Interval age = {0};
	Row row = {0};

	if (undrained.commits > 0)
		age.time = Max(GetCurrentTimestamp() - undrained.oldest, 0);
	put_count(&row, true, undrained.commits);
	put_value(&row, true, IntervalPGetDatum(&age));
	emit_row(result, &row);
	return (Datum) 0;
}

/* Return how many bytes of the ring cannot be reused yet. */
Datum
nvwal_get_used(PG_FUNCTION_ARGS)
{
	const Ring *ring = &nvwal_ring;
	XLogRecPtr drained;
	XLogRecPtr end;

	require_preload();
	if (!ring_may_have_marker())
		PG_RETURN_INT64(0);
	drained = drain_position();
	if (ring->writer->used != NULL)
		PG_RETURN_INT64(ring->writer->used(ring));

	/* A ring that is the WAL buffers also holds what is yet to be committed. */
	end = ring->writer->is_buffers && !RecoveryInProgress() ? GetXLogInsertEndRecPtr() :
															  ring_durable_upto(ring);
	PG_RETURN_INT64(Min(end - Min(drained, end), ring->size));
}

Datum
nvwal_get_core_hook(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(server->has_hook);
}

/*
 * Wait until all WAL so far is synced in pg_wal, and return the position reached.  On a standby,
 * wait only for the WAL that is in the ring.
 */
Datum
nvwal_drain(PG_FUNCTION_ARGS)
{
	XLogRecPtr lsn;

	require_preload();
	if (!RecoveryInProgress())
	{
		lsn = GetXLogInsertEndRecPtr();
		drain_request_wait(lsn);
		PG_RETURN_LSN(lsn);
	}
	drain_request_wait(pg_atomic_read_u64(&nvwal_shared->positions.persisted));
	lsn = pg_atomic_read_u64(&nvwal_shared->positions.drained);
	PG_RETURN_LSN(lsn != InvalidXLogRecPtr ? lsn : GetXLogReplayRecPtr(NULL));
}

Datum
pg_stat_nvwal_reset(PG_FUNCTION_ARGS)
{
	require_preload();
	stats_reset();
	PG_RETURN_VOID();
}
