/*-------------------------------------------------------------------------
 *
 * statements.c
 *	  On a primary, drain before a statement that expects to find every commit in pg_wal.
 *
 * VACUUM is caught by ProcessUtility_hook, and SQL functions by object_access_hook.  That hook
 * fires when the executor initializes the expression, not at each call.  So the drain covers at
 * least every commit that returned before the caller's transaction began.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "commit/commit.h"
#include "port/compat.h"
#include "port/server.h"
#include "running/running.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"

static object_access_hook_type prev_object_access_hook;
static ProcessUtility_hook_type prev_ProcessUtility;

/* On a primary, wait until all WAL that is in the ring now is in pg_wal too. */
static void
drain_ring(void)
{
	if (!RecoveryInProgress())
		drain_request_wait(pg_atomic_read_u64(&nvwal_shared->positions.persisted));
}

static bool
function_needs_drain(Oid function)
{
	switch (function)
	{
		/* pg_rewind, for one, copies pg_wal with these. */
		case F_PG_LS_DIR_TEXT:
		case F_PG_LS_DIR_TEXT_BOOL_BOOL:
		case F_PG_READ_BINARY_FILE_TEXT:
		case F_PG_READ_BINARY_FILE_TEXT_INT8_INT8:
		case F_PG_READ_BINARY_FILE_TEXT_INT8_INT8_BOOL:
		case F_PG_READ_BINARY_FILE_TEXT_BOOL:
			return true;

		/*
		 * These use core's write or flush position.  With the hook, that includes the ring, and
		 * visibility.c drains if need be.  Without it, they would miss the ring's commits.
		 */
		case F_PG_CURRENT_WAL_LSN:
		case F_PG_CURRENT_WAL_FLUSH_LSN:
		case F_PG_LOGICAL_SLOT_GET_CHANGES:
		case F_PG_LOGICAL_SLOT_GET_BINARY_CHANGES:
		case F_PG_LOGICAL_SLOT_PEEK_CHANGES:
		case F_PG_LOGICAL_SLOT_PEEK_BINARY_CHANGES:
		case F_PG_REPLICATION_SLOT_ADVANCE:
			return !server->has_hook;
		default:
			return false;
	}
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id, void *arg)
{
	if (prev_object_access_hook != NULL)
		prev_object_access_hook(access, class_id, object_id, sub_id, arg);
	if (access == OAT_FUNCTION_EXECUTE && function_needs_drain(object_id))
		drain_ring();
}

/* Drain before VACUUM, which can mark a page all-visible only once its commits are in pg_wal. */
static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
		   DestReceiver *dest, QueryCompletion *completion)
{
	if (IsA(statement->utilityStmt, VacuumStmt) &&
		castNode(VacuumStmt, statement->utilityStmt)->is_vacuumcmd)
		drain_ring();
	(prev_ProcessUtility != NULL ? prev_ProcessUtility :
								   standard_ProcessUtility)(statement, text, is_read_only, context,
															params, environment, dest, completion);
}

void
statements_install(void)
{
	prev_object_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	prev_ProcessUtility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
