/*-------------------------------------------------------------------------
 *
 * recovery.h
 *	  Deal with the ring of the last run, before WAL recovery begins.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RECOVERY_H
#define NVWAL_RECOVERY_H

#include "ring/ringfile.h"
#include "recovery/state.h"

/* recovery.c */
extern void recovery_examine(ClusterState *state, const Cluster *cluster);
extern void recovery_carry_out(ClusterState *state);
extern void recovery_close(ClusterState *state);

/* apply.c */
extern void apply_ring(ClusterState *state);
extern void apply_continuing_rings(ClusterState *state);

/* detach.c */
extern void detach_when_replayed(ClusterState *state, const RingFile *ring);
extern void detach_marker(ClusterState *state);
extern void detach_ring(ClusterState *state);
extern void detach_obsolete_ring(ClusterState *state);

/* discard.c */
extern void discard_ring(ClusterState *state);
extern void discard_preview(const ClusterState *state);
extern void discard_begin_repair(ClusterState *state);
extern void discard_all_snapshots(void);

/* evidence.c */
extern void evidence_gather(ClusterState *state, const Cluster *cluster);

/* refusal.c */
extern void refusal_report(const ClusterState *state, int elevel);

/* copy_wal.c */
extern void copy_wal_from_ring(RingFile *ring, XLogRecPtr start_lsn, bool archiving);

/* search.c */
extern void search_ring(ClusterState *state, bool is_stopped_or_restored);
extern void search_continuing_rings(ClusterState *state);

#endif
