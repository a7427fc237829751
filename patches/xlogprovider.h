/*-------------------------------------------------------------------------
 *
 * xlogprovider.h
 *	  Interface for a module that keeps the tail of the WAL durable somewhere
 *	  faster than pg_wal.
 *
 * A WAL provider may acknowledge a commit before its WAL is in pg_wal.  To
 * "persist" WAL is to make it durable in the provider's own storage.  The
 * rest of the server treats such a commit as asynchronous: XLogFlush() and
 * XLogNeedsFlush() still refer to pg_wal alone, so no data page or commit
 * status on a primary gets ahead of the segment files.  After a crash, the
 * provider's shmem_startup_hook must copy the WAL that it holds to pg_wal.
 *
 * xlog.h includes this file, so keep its own includes to a minimum.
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
 * Any member may be left zero, with these exceptions: "accept_commit"
 * requires "persist", "persisted" and "read"; "write_mode" requires "write";
 * and "flush_received" requires "stream_ended".
 */
typedef struct WalProviderCallbacks
{
	/* 1. WAL buffers */

	/*
	 * The number of WAL buffers that the provider supplies, or 0 to use the
	 * server's.  Its shmem_startup_hook must pass their memory to
	 * XLogUseProvidedBuffers().  Such a buffer is reused only after "flushed"
	 * has reported its page as synced.
	 */
	int			buffer_pages;

	/*
	 * Called on a primary when pg_wal has been synced up to "upto".  "began"
	 * is when XLogWrite() started.  WALWriteLock is held, and the new flush
	 * position has not been published yet.
	 */
	void		(*flushed) (XLogRecPtr upto, instr_time began);

	/* 2. Commits and readers */

	/*
	 * Returns true if the provider will make durable the commit whose record
	 * ends at "upto".  The server then calls "persist".  Otherwise the server
	 * flushes pg_wal.  The result must be false if "mustFlush" is set, as for
	 * a commit that deletes files.  This runs in the commit's critical
	 * section, and delays checkpoints, so it should not wait for the
	 * provider's device.
	 *
	 * "prepared" is valid only for two-phase commit.  If it is the current
	 * transaction's XID, the record is a PREPARE, and otherwise a COMMIT
	 * PREPARED.  If a COMMIT PREPARED is lost, its transaction is prepared
	 * again, but hint bits may have released its row locks.  So return false
	 * for it if XACT_FLAGS_LOCKEDROW was set at PREPARE.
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
	 * Returns the end of the persisted WAL that this process may be told of.
	 * GetFlushRecPtr() and GetXLogWriteRecPtr() return at least this.  It may
	 * flush pg_wal first, and may check for interrupts meanwhile.
	 */
	XLogRecPtr	(*persisted) (void);

	/*
	 * Replaces WALRead(), because persisted WAL may be in no file yet.  It
	 * can be built from WALReadFromBuffers() and WALReadFromFiles().
	 */
	bool		(*read) (struct XLogReaderState *state, char *buf,
						 XLogRecPtr startptr, Size count, TimeLineID tli,
						 struct WALReadError *errinfo);

	/*
	 * Called with "startup" false when a checkpoint has been recorded in
	 * pg_control.  Called with "startup" true when the startup process is
	 * about to let backends write WAL, whether or not it made a checkpoint.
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
	 * Replaces the walreceiver's fsync of "fd", the segment that it has
	 * written up to "upto".  If "upto" is the end of the segment, the
	 * provider must really sync the file.
	 */
	void		(*flush_received) (int fd, XLogRecPtr upto, TimeLineID tli);

	/*
	 * Called when the walreceiver stops streaming.  Must sync all received
	 * WAL in pg_wal, because the next stream may begin at any position.
	 */
	void		(*stream_ended) (void);

	/* The startup process is about to replay this record. */
	void		(*replaying) (struct XLogReaderState *record);

	/*
	 * Called before minRecoveryPoint is advanced to "upto" to let data pages
	 * be written.  Must sync the received WAL in pg_wal that far.
	 * ControlFileLock is held, and this may be in a critical section.
	 */
	void		(*sync_received) (XLogRecPtr upto);

	/*
	 * 5.  Lost WAL
	 *
	 * A provider that has lost WAL may change two things in its
	 * shmem_startup_hook.  First, it may advance minRecoveryPoint in the
	 * shared-memory copy of pg_control, to make crash recovery follow a later
	 * timeline.  That reaches the disk only when recovery writes pg_control.
	 * Second, if recoveryTargetTimeLineGoal is "latest", it may set that and
	 * recoveryTargetTLIRequested to one timeline, and restore the goal later
	 * in "hold_recovery".
	 */

	/* Directories in pg_replslot that begin with this are not slots. */
	const char *slot_prefix;

	/*
	 * Called with an upstream server's reply to IDENTIFY_SYSTEM, before the
	 * caller has checked it.  "in_hot_standby" is the value that the upstream
	 * reports for that setting, or NULL.  The provider may run commands on
	 * the connection, and may reject the upstream by raising an ERROR.
	 */
	void		(*identified) (struct WalReceiverConn *conn, const char *sysid,
							   TimeLineID tli, const char *lsn,
							   const char *in_hot_standby);

	/*
	 * Called often by the startup process.  While it returns true, recovery
	 * does not reach consistency, and promotion requests are left pending.
	 * Call WakeupRecovery() when the result may have changed.
	 */
	bool		(*hold_recovery) (void);

	/*
	 * Called when replay has ended at "end", before any new WAL is written.
	 * Returns NULL to go on as usual.  Otherwise the server switches to a new
	 * timeline, even after crash recovery, and records the returned string as
	 * the reason in the history file.  The provider may set
	 * ArchiveRecoveryRequested while it fetches history files, and may raise
	 * FATAL.
	 *
	 * In single-user mode, it may instead write pg_control as that of a
	 * cleanly stopped standby, and exit.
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
