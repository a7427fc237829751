/*-------------------------------------------------------------------------
 *
 * decision.h
 *	  What to do about a ring when a cluster starts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DECISION_H
#define NVWAL_DECISION_H

#include "common/marker.h"
#include "common/ringfile.h"

/*
 * The "ring in question" is the one that the marker names, or without a
 * marker, an unlocked ring that has this owner and is not empty.
 */
typedef struct Evidence
{
	MarkerCondition marker;
	RingCondition ring;		/* RING_MISSING if there is none in question */
	bool discard_requested; /* for this very ring */
	bool restored;			/* backup_label, or a clean-stop state */
	bool is_volatile;		/* the marker says medium "volatile" */
	bool own;				/* the ring's owner is this data directory */
	bool fits_wal;			/* the ring continues this cluster's pg_wal */
} Evidence;

typedef enum Action
{
	ACTION_START,		   /* there is nothing to do */
	ACTION_APPLY,		   /* copy the ring to pg_wal, and retire it */
	ACTION_APPLY_BORROWED, /* copy it, and leave it for its owner */
	ACTION_SET_ASIDE,	   /* it belongs to a history that was replaced */
	ACTION_DISCARD,		   /* go on without its commits */
	ACTION_REFUSE,
} Action;

extern Action decide(const Evidence *evidence);

#endif
