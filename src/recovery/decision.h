/*-------------------------------------------------------------------------
 *
 * decision.h
 *	  What to do about a ring when a cluster starts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DECISION_H
#define NVWAL_DECISION_H

#include "recovery/marker.h"
#include "ring/ringfile.h"

/*
 * The "ring in question" is the one that the marker names.  Without a marker it
 * is an unlocked ring that holds WAL, and has this owner or continues this pg_wal.
 */
typedef struct Evidence
{
	MarkerCondition marker;
	RingCondition ring;		 /* RING_MISSING if there is none in question */
	bool own;				 /* the ring's owner is this data directory */
	bool marker_is_original; /* it was made here, not copied here */
	bool is_volatile;		 /* the marker's medium is expected to lose its ring */

	/* The data directory */
	bool has_backup_label;
	bool has_signal;		/* standby.signal or recovery.signal */
	bool stopped_cleanly;	/* says pg_control */
	bool settled_primary;	/* it crashed as a primary, with a checkpoint of its own */
	bool repairing;			/* there is a note of that */
	bool repairs_this_ring; /* the note names the ring in question, on our timeline */
	bool discarded;			/* there is a note that new WAL needs a new timeline */
	bool applied;			/* there is a note of how far crash recovery must get */

	/* The operator */
	bool ring_named;		/* in place of the marker's */
	bool discard_requested; /* for this very ring */
	bool discard_forced;	/* even if it is intact */
	bool can_stream;		/* standby.signal and primary_conninfo, or see replays_for_rewind() */
	bool single_user;

	/* These take a scan of the WAL, and are false until one has found them. */
	bool misfit;		   /* the ring does not continue this cluster's pg_wal */
	bool broken_below;	   /* pg_wal alone does not reach the ring's start */
	bool lacks_checkpoint; /* a primary's pg_wal ends before its last checkpoint */
	bool leaves_early;	   /* a standby whose files are ahead of its WAL is started as a primary */
} Evidence;

typedef enum Action
{
	ACTION_START,			   /* there is nothing to do */
	ACTION_APPLY,			   /* copy the ring to pg_wal, and retire it */
	ACTION_APPLY_BORROWED,	   /* copy it, and leave it for its owner */
	ACTION_SET_ASIDE,		   /* it belongs to a history that was replaced */
	ACTION_DISCARD,			   /* go on without its commits */
	ACTION_REPAIR,			   /* get them back by streaming, or go on doing so */
	ACTION_REFUSE,			   /* for the ring or the marker */
	ACTION_REFUSE_DISCARD,	   /* pg_wal is incomplete too */
	ACTION_REFUSE_PRIMARY,	   /* the node has to stay a standby */
	ACTION_REFUSE_UNREPAIRED,  /* the repair cannot go on without streaming */
	ACTION_REFUSE_SINGLE_USER, /* it would write WAL on the old timeline */
} Action;

extern bool evidence_is_bound(const Evidence *evidence);
extern bool action_leaves_fork(const Evidence *evidence, Action action);
extern Action decide(const Evidence *evidence);

static inline bool
action_applies(Action action)
{
	return action == ACTION_APPLY || action == ACTION_APPLY_BORROWED;
}

static inline bool
action_refuses(Action action)
{
	return action >= ACTION_REFUSE;
}

#endif
