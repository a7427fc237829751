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
 * The "ring in question" is the one that the marker names, or without a
 * marker, an unlocked ring that has this owner and is not empty.
 */
typedef struct Evidence
{
	MarkerCondition marker;
	RingCondition ring;		/* RING_MISSING if there is none in question */
	bool ring_named;		/* by the operator, in place of the marker's */
	bool discard_requested; /* for this very ring */
	bool has_backup_label;
	bool stopped_cleanly; /* says pg_control */
	bool is_volatile;	  /* the marker's medium is expected to lose its ring */
	bool own;			  /* the ring's owner is this data directory */

	/* These take a scan of the WAL, and are false until one has found them. */
	bool misfit;		   /* the ring does not continue this cluster's pg_wal */
	bool lacks_checkpoint; /* a primary's pg_wal ends before its last checkpoint */
	bool leaves_early;	   /* a standby whose files are ahead of its WAL is started as a primary */
} Evidence;

typedef enum Action
{
	ACTION_START,		   /* there is nothing to do */
	ACTION_APPLY,		   /* copy the ring to pg_wal, and retire it */
	ACTION_APPLY_BORROWED, /* copy it, and leave it for its owner */
	ACTION_SET_ASIDE,	   /* it belongs to a history that was replaced */
	ACTION_DISCARD,		   /* go on without its commits */
	ACTION_REFUSE,		   /* for the ring or the marker */
	ACTION_REFUSE_DISCARD, /* pg_wal is incomplete too */
	ACTION_REFUSE_PRIMARY, /* the node has to stay a standby */
} Action;

extern bool evidence_is_bound(const Evidence *evidence);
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
