/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of this folder share only among themselves.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STARTUP_INTERNAL_H
#define NVWAL_STARTUP_INTERNAL_H

#include "access/xlogdefs.h"
#include "catalog/pg_control.h"

/* What the walreceiver found when it last connected. */
typedef struct Upstream
{
	TimeLineID timeline; /* 0 until the first connection */
	XLogRecPtr lsn;
	bool is_standby;
} Upstream;

/* repair.c */
extern bool repair_or_discard_is_pending(void);
extern void repair_connected(const Upstream *upstream);
extern void repair_stop_server(XLogRecPtr replayed);

/* repair_settings.c */
extern void repair_settings_check(const ControlFileData *control);
extern TimeLineID repair_settings_pinned_timeline(void);
extern void repair_settings_name_slot_in_errors(void);
extern void repair_settings_warn_if_no_upstream(void);
extern void repair_settings_report_ready(void);

/* discard_history.c */

/* The reason that a discard writes in its history file.  The ring's nonce follows. */
#define DISCARD_REASON "nvwal discarded ring "

/* The point at which a timeline history leaves some timeline. */
typedef struct Fork
{
	XLogRecPtr lsn;	  /* invalid if the history never leaves that timeline */
	bool has_discard; /* was this fork, or a later one, made by a discard? */
} Fork;

extern char *discard_history_read(TimeLineID timeline);
extern Fork discard_history_find_fork(const char *history, TimeLineID timeline);
extern void discard_history_check_restore(TimeLineID timeline);

/* early_log.c */
extern void early_log_record(bool on);

/* replay_end.c */
extern void replay_end_prepare(XLogRecPtr redo, bool is_restore_to_end);

#endif
