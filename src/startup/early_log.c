/*-------------------------------------------------------------------------
 *
 * early_log.c
 *	  Repeat the messages of a start in the logging collector's file.
 *
 * We deal with the old ring before the logging collector runs, when messages reach only the
 * stderr of whoever launched the server.  A warning about lost commits could be missed there.  So
 * we save those messages, and log them again once the collector is running.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "port/compat.h"
#include "postmaster/postmaster.h"
#include "postmaster/syslogger.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "utils/memutils.h"

static emit_log_hook_type next_hook;
static bool recording;
static List *recorded;

static void
log_saved_messages(void)
{
	List *messages = recorded;
	ListCell *cell;

	recorded = NIL;
	foreach(cell, messages)
		ThrowErrorData(lfirst(cell));
}

/*
 * Our emit_log_hook.  It saves messages while recording is on, and logs them again before the
 * postmaster's first message to the collector.
 */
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
		log_saved_messages();
	if (next_hook)
		next_hook(message);
}

/* Turn recording on or off.  Does nothing unless a collector has yet to be started. */
void
early_log_record(bool on)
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
