/*-------------------------------------------------------------------------
 *
 * statements.c
 *	  Drain before a statement that expects to find every commit in pg_wal.
 *
 * A function is seen as its expression is set up, so the drain covers every commit that returned
 * before the caller's transaction began.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "commit/commit.h"
#include "lifecycle/lifecycle.h"
#include "port/compat.h"
#include "port/server.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"

static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

static void
drain_ring(void)
{
	if (!RecoveryInProgress())
		drain_wait(pg_atomic_read_u64(&nvwal_shared->positions.persisted));
}

static bool
needs_drain(Oid function)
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

		/* These go by the flush position.  If that includes the ring, visibility.c decides. */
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
	if (next_access_hook != NULL)
		next_access_hook(access, class_id, object_id, sub_id, arg);
	if (access == OAT_FUNCTION_EXECUTE && needs_drain(object_id))
		drain_ring();
}

/* VACUUM can mark a page all-visible only once the commits of its rows are in pg_wal. */
static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
		   DestReceiver *dest, QueryCompletion *completion)
{
	if (IsA(statement->utilityStmt, VacuumStmt) &&
		castNode(VacuumStmt, statement->utilityStmt)->is_vacuumcmd)
		drain_ring();
	(next_utility_hook != NULL ? next_utility_hook :
								 standard_ProcessUtility)(statement, text, is_read_only, context,
														  params, environment, dest, completion);
}

void
statements_install(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
