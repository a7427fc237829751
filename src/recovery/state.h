/*-------------------------------------------------------------------------
 *
 * state.h
 *	  What has been found out about a stopped cluster and its ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STATE_H
#define NVWAL_STATE_H

#include "recovery/cluster.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "recovery/unused_rings.h"
#include "recovery/walscan.h"

/* A ring that continues the WAL of a restore. */
typedef struct ContinuingRing
{
	RingFile ring;
	XLogRecPtr from; /* where it joins pg_wal */
} ContinuingRing;

typedef struct ClusterState
{
	const Cluster *cluster;

	/* The marker */
	MarkerCondition marker_condition;
	Marker marker;				/* valid only with MARKER_OK */
	bool marker_dir_is_missing; /* pg_replslot has none, so at most the copy in pg_wal is there */
	bool marker_is_original;	/* it was made here, and did not come with a backup */
	bool marker_says_cascaded;	/* these four are its MarkerFacts */
	bool marker_says_waited;
	bool marker_says_decodes_drained;
	bool marker_says_unpatched;
	XLogRecPtr marker_ring_start; /* see marker_ring_start() */

	/* The notes.  One that is missing or out of date is all zeros here. */
	bool has_repair_note;
	bool has_discard_note;
	bool has_applied_note;
	Note repair;
	Note discard;
	Note applied;

	/* PostgreSQL's own files */
	bool has_backup_label;
	bool has_standby_signal;
	bool has_recovery_signal;
	bool has_signal; /* either of the two */

	/*
	 * The ring that the operator names (cluster->ring_file), or else the one that the marker
	 * names.  With neither, it is an unlocked ring that holds WAL, and that belongs to this data
	 * directory or continues its pg_wal.
	 */
	RingFile ring;	   /* locked if possible; RING_MISSING if there is none */
	uint64 nonce;	   /* or 0 if that is unknown */
	bool own;		   /* its owner is this data directory */
	bool is_copy;	   /* the marker was made in another data directory, or is from a backup */
	bool is_unpatched; /* its server had no hook, so only drained WAL left the node */
	bool predates_checkpoint;  /* it is older than the last checkpoint */
	bool wal_ends_before_ring; /* pg_wal ends before its start, or before applied.end_of_wal */
	bool may_be_hidden;		   /* it is not where it was made, and may not be gone */
	const char *finding;	   /* if it is missing, a sentence on what is there instead */
	WalScanResult scan;		   /* with the ring, or without it if it is given up */
	TimeLineID timeline;	   /* of its WAL */
	Source source;			   /* of its WAL */
	uint32 flags;			   /* the NOTE_ flags that are true of it */

	/* For a restore to the end of the WAL */
	ContinuingRing *continuing;
	int continuing_count;
	const char *unreadable_ring;   /* the path of a ring that could not be read */
	const char *directory_problem; /* a sentence on why the ring directory was not searched */

	/* What decide() was given, and what it returned */
	Evidence evidence;
	Action action;
	Veto veto;

	KeptRing kept; /* set as the action is carried out */
} ClusterState;

/* Is the ring on a medium that a reboot is expected to empty? */
static inline bool
state_ring_is_volatile(const ClusterState *state)
{
	return state->marker_condition == MARKER_OK &&
		   media[state->marker.medium].loss == LOSS_IS_EXPECTED;
}

/* Is it certain that no other server, archive or subscriber has WAL that was only in the ring? */
static inline bool
state_wal_stayed_here(const ClusterState *state)
{
	return state->is_unpatched || state_ring_is_volatile(state);
}

/*
 * Do we know which ring is meant?  Either a valid marker names it, or the operator has named a
 * file.  The operator cannot override a marker of a newer format.
 */
static inline bool
state_names_ring(const ClusterState *state)
{
	return state->marker_condition == MARKER_OK ||
		   (state->cluster->ring_file != NULL && state->marker_condition != MARKER_NEWER);
}

/* Has the marker's ring simply disappeared, as opposed to being damaged or unreadable? */
static inline bool
state_ring_has_vanished(const ClusterState *state)
{
	const RingCondition condition = state->ring.condition;

	if (state->marker_condition != MARKER_OK || state->cluster->ring_file != NULL)
		return false;
	if (condition == RING_MISSING)
		return true;

	/*
	 * A copy of a data directory may find the original's ring.  For the copy, that ring counts as
	 * vanished if it is in use, or does not continue the copy's WAL.
	 */
	if (state->own || !state->is_copy)
		return false;
	return condition == RING_LOCKED || (condition == RING_OK && !state->scan.reached_limit);
}

/* Will the next WAL that this node writes need a new timeline? */
static inline bool
state_needs_new_timeline(const ClusterState *state)
{
	return decide_needs_new_timeline(state->evidence, state->action);
}

/* Is this a restore that is to replay all the WAL that can be had, and then be promoted? */
static inline bool
state_restores_to_end(const ClusterState *state)
{
	return state->has_recovery_signal && !state->has_standby_signal && !state->cluster->has_target;
}

/* A note that describes the ring, and where the WAL ends. */
static inline Note
state_as_note(const ClusterState *state)
{
	return (Note){.nonce = state->nonce,
				  .end_of_wal = state->scan.last_record_end,
				  .timeline = state->timeline,
				  .source = state->source,
				  .flags = state->flags};
}

#endif
