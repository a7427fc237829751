/*-------------------------------------------------------------------------
 *
 * early_log.c
 *	  Get the messages of a start into the collected log.
 *
 * The old ring is settled before the log collector runs, when messages reach only
 * the stderr of whoever launched the server.  That is no place for the news of
 * lost commits, so they are logged again once the collector is there.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "port/compat.h"
#include "postmaster/postmaster.h"
#include "postmaster/syslogger.h"
#include "start/early_log.h"
#include "utils/memutils.h"

static emit_log_hook_type next_hook;
static bool recording;
static List *recorded;

static void
replay(void)
{
	List *messages = recorded;
	ListCell *cell;

	recorded = NIL;
	foreach(cell, messages)
		ThrowErrorData(lfirst(cell));
}

static void
on_message(ErrorData *message)
{
	if (recording && message->elevel < ERROR)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

		recorded = lappend(recorded, CopyErrorData());
		MemoryContextSwitchTo(previous);
	}
	else if (recorded != NIL && redirection_done && !IsUnderPostmaster && message->elevel < ERROR)
		replay();
	if (next_hook)
		next_hook(message);
}

/* Turn the recording on or off.  It does nothing unless it is needed. */
void
earlylog_record(bool on)
{
	static bool installed;

	if (!IsPostmasterEnvironment || !Logging_collector || redirection_done)
		return;
	if (!installed)
	{
		installed = true;
		next_hook = emit_log_hook;
		emit_log_hook = on_message;
	}
	recording = on;
}
