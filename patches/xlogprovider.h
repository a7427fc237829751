/*-------------------------------------------------------------------------
 *
 * xlogprovider.h
 *	  Interface for a module that keeps the tail of the WAL durable somewhere
 *	  faster than pg_wal.
 *
 * A WAL provider may acknowledge a commit before its WAL is in pg_wal.  To
 * the rest of the server such a commit is an asynchronous one: XLogFlush()
 * and XLogNeedsFlush() still speak of pg_wal alone, so no data page or
 * commit status on a primary gets ahead of the segment files.  After a crash
 * its shmem_startup_hook has to put what it holds into pg_wal.
 *
 * xlog.h includes this file, so it brings in as few other names as it can.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/access/xlogprovider.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef XLOGPROVIDER_H
#define XLOGPROVIDER_H

#include "access/xlogdefs.h"
#include "portability/instr_time.h"

/* Raised in each release that changes this file.  A provider must match it. */
#define WAL_PROVIDER_API_VERSION 3

struct WALReadError;
struct WalReceiverConn;
struct XLogReaderState;

/* Who writes the WAL buffers to the segment files, and who syncs them. */
typedef enum WalProviderWriteMode
{
	WAL_PROVIDER_WRITE_NONE,	/* the server does both */
	WAL_PROVIDER_WRITE_ONLY,	/* the provider writes, the server syncs */
	WAL_PROVIDER_WRITE_DURABLY, /* the provider's writes need no sync */
} WalProviderWriteMode;

/*
 * What a provider does not need may be zero.  But "accept_commit" needs
 * "persist", "persisted" and "read", "write_mode" needs "write", and
 * "flush_received" needs "stream_ended".
 */
typedef struct WalProviderCallbacks
{
	/* 1. WAL buffers */

	/*
	 * How many WAL buffers the provider supplies; 0 leaves them to the server.
	 * Its shmem_startup_hook must pass their memory to XLogUseProvidedBuffers().
	 * A page of it is reused only after "flushed" has covered it.
	 */
	int			buffer_pages;

	/*
	 * A primary's pg_wal is now synced up to "upto", by a write that "began"
	 * then.  Called with WALWriteLock, before anyone else can learn of it.
	 */
	void		(*flushed) (XLogRecPtr upto, instr_time began);

	/* 2. Commits and readers */

	/*
	 * Decides whether the provider takes the commit whose record ends at
	 * "upto".  If so, the server calls "persist" next.  Otherwise it flushes
	 * pg_wal, which is required with "mustFlush", as for a commit that deletes
	 * files.  This runs in the commit's critical section, where it holds up
	 * checkpoints, so it should not wait for the provider's device.
	 *
	 * A valid "prepared" means PREPARE TRANSACTION if it is the current
	 * transaction, and else its COMMIT PREPARED.  If the latter is lost, the
	 * transaction is prepared again, but hint bits may have released its row
	 * locks.  So decline that if it had XACT_FLAGS_LOCKEDROW.
	 */
	bool		(*accept_commit) (XLogRecPtr upto, TransactionId prepared,
								  bool mustFlush);

	/*
	 * Makes an accepted commit durable, with XLogFlush() if nothing else works.
	 * Nobody can see the commit until this returns.  Must not raise an ERROR.
	 *
	 * For a commit, "waitForStandbys" is set, and this takes the place of
	 * SyncRepWaitForLSN(), which it has to call.  By then pg_xact is updated as
	 * for an asynchronous commit, and checkpoints no longer wait for us.
	 * PREPARE TRANSACTION calls this earlier, in its critical section.
	 */
	void		(*persist) (XLogRecPtr upto, bool waitForStandbys);

	/*
	 * Returns the highest position persisted that this process may pass on.
	 * It may flush pg_wal first, and may check for interrupts meanwhile.
	 */
	XLogRecPtr	(*persisted) (void);

	/*
	 * Stands in for WALRead(), because persisted WAL may be in no file yet.
	 * WALReadFromBuffers() and WALReadFromFiles() are its building blocks.
	 */
	bool		(*read) (struct XLogReaderState *state, char *buf,
						 XLogRecPtr startptr, Size count, TimeLineID tli,
						 struct WALReadError *errinfo);

	/*
	 * Recovery can now begin at a later point: a checkpoint has reached
	 * pg_control.  With "startup", the startup process is about to let
	 * backends write WAL, whether or not that took a checkpoint.
	 */
	void		(*checkpointed) (bool startup);

	/* 3. Segment writes */

	WalProviderWriteMode write_mode;

	/*
	 * Writes the pages that hold [from, upto) to their segment, which exists
	 * and is the same for all of them.  "from" is where the last write ended.
	 * Position p is at buffers[p % size].  Called with WALWriteLock held;
	 * does its own I/O accounting, and must PANIC on failure.
	 */
	void		(*write) (const char *buffers, Size size, XLogRecPtr from,
						  XLogRecPtr upto, TimeLineID tli);

	/* 4. Standby */

	/*
	 * Stands in for the walreceiver's fsync of "fd", the segment that it has
	 * written up to "upto".  At the end of a segment, that must be synced.
	 */
	void		(*flush_received) (int fd, XLogRecPtr upto, TimeLineID tli);

	/*
	 * The walreceiver's stream is over, and the next may begin anywhere: sync
	 * all the WAL that was received.
	 */
	void		(*stream_ended) (void);

	/* The startup process is about to replay this record. */
	void		(*replaying) (struct XLogReaderState *record);

	/*
	 * minRecoveryPoint is about to be raised to "upto", so that data pages
	 * can be written: sync the received WAL that far.  Called with
	 * ControlFileLock held, perhaps in a critical section.
	 */
	void		(*sync_received) (XLogRecPtr upto);

	/*
	 * 5. Lost WAL
	 *
	 * A provider that has lost WAL may steer recovery from its
	 * shmem_startup_hook, in two ways.  It may raise minRecoveryPoint in the
	 * shared copy of pg_control, which is not written until recovery does so,
	 * to have crash recovery follow a later timeline.  And if
	 * recoveryTargetTimeLineGoal is "latest", it may set that and
	 * recoveryTargetTLIRequested to a single timeline, until "hold_recovery"
	 * puts the goal back.
	 */

	/* Directories in pg_replslot that begin with this are not slots. */
	const char *slot_prefix;

	/*
	 * An upstream server has answered IDENTIFY_SYSTEM so, which the caller has
	 * yet to check, and reports this value of in_hot_standby, which may be
	 * NULL.  May use the connection, and refuse it with an ERROR.
	 */
	void		(*identified) (struct WalReceiverConn *conn, const char *sysid,
							   TimeLineID tli, const char *lsn,
							   const char *in_hot_standby);

	/*
	 * Asked often by the startup process.  While this returns true, recovery
	 * does not count as consistent, and no promotion request is looked at.
	 * WakeupRecovery() has it asked again.
	 */
	bool		(*hold_recovery) (void);

	/*
	 * Replay has ended at "end", and no WAL has been written.  Returns NULL,
	 * or the reason to switch to a new timeline even after crash recovery, for
	 * the history file.  It may set ArchiveRecoveryRequested while it fetches
	 * history files, and may raise FATAL.
	 *
	 * In single-user mode, it may instead write pg_control as that of a
	 * standby that has stopped, and exit.
	 */
	char	   *(*end_recovery) (XLogRecPtr end);
} WalProviderCallbacks;

extern PGDLLIMPORT const WalProviderCallbacks *WalProvider;
extern PGDLLIMPORT const int WalProviderApiVersion;

#define WalProviderHas(member) (WalProvider && WalProvider->member)

#define WalProviderAccepts(upto, prepared, mustFlush) \
	(WalProviderHas(accept_commit) && WalProvider->accept_commit(upto, prepared, mustFlush))

/*
 * A library in shared_preload_libraries calls this in _PG_init, after
 * comparing WalProviderApiVersion with the version it was built for.
 */
extern void RegisterWalProvider(const WalProviderCallbacks *callbacks);

extern void XLogUseProvidedBuffers(char *pages);
extern XLogRecPtr XLogWaitForInsertions(XLogRecPtr upto);
extern bool WALReadFromFiles(struct XLogReaderState *state, char *buf,
							 XLogRecPtr startptr, Size count, TimeLineID tli,
							 struct WALReadError *errinfo);

#endif							/* XLOGPROVIDER_H */
