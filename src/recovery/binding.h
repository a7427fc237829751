/*-------------------------------------------------------------------------
 *
 * binding.h
 *	  What is known of a stopped cluster, and of the ring in question.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BINDING_H
#define NVWAL_BINDING_H

#include "catalog/pg_control.h"
#include "recovery/decision.h"
#include "recovery/marker.h"
#include "recovery/pending_notes.h"
#include "recovery/unused_rings.h"
#include "recovery/walscan.h"

/* The cluster in the working directory, and what its operator has said. */
typedef struct Cluster
{
	const ControlFileData *control;
	const char *ring_directory; /* or NULL */
	bool ring_directory_hangs;	/* reading it would never return */
	const Medium *medium;		/* nvwal.medium, or NULL if that is unknown */
	const char *ring_file;		/* use this in place of the marker's; or NULL */
	Consent consent;			/* for whichever ring is in question */
	uint64 discard_nonce;		/* consent to the loss of this one; or 0 */
	bool ring_may_vanish;		/* nvwal.on_lost_ring = discard */
	bool archiving;
	bool starting;				/* a server is about to run on it */
	bool cannot_steer_recovery; /* that server has no hook to repair, fork or check recovery with */
	bool single_user;
	bool has_conninfo; /* primary_conninfo is set */
	bool has_target;   /* a recovery target is */
} Cluster;

/* Why a start is refused whatever becomes of the ring. */
typedef enum Veto
{
	VETO_NONE,
	VETO_RINGS_DISAGREE,
	VETO_TAIL_OUT_OF_REACH, /* a restore cannot tell whether a ring continues it */
	VETO_LACKS_CHECKPOINT,	/* a primary's pg_wal ends before its last checkpoint */
	VETO_LEAVES_EARLY,		/* a standby whose files are ahead of its WAL is started as a primary */
	VETO_NEEDS_HOOK,		/* a repair or a new timeline is due, and this server can do neither */
	VETO_SINGLE_USER,		/* it would write WAL on the old timeline */
} Veto;

/* A ring that continues the WAL of a restore. */
typedef struct Tail
{
	RingFile ring;
	XLogRecPtr from;
} Tail;

typedef struct Binding
{
	const Cluster *cluster;

	/* The data directory */
	MarkerCondition marker_condition;
	Marker marker;
	Note repair; /* the notes that still hold */
	Note discard;
	Note applied;
	bool has_backup_label;
	bool has_signal; /* standby.signal or recovery.signal */

	/*
	 * The ring in question is the one that the marker names.  Without a marker it is an
	 * unlocked ring that holds WAL, and has this owner or continues this pg_wal.
	 */
	RingFile ring;		 /* locked if possible; RING_MISSING if there is none */
	uint64 nonce;		 /* or 0 if that is unknown */
	bool own;			 /* its owner is this data directory */
	bool is_copy;		 /* the marker was made in another data directory, or is from a backup */
	bool is_unpatched;	 /* its server had no hook, so no WAL left the node before it was drained */
	bool too_old;		 /* it predates the last checkpoint */
	bool broken_below;	 /* pg_wal alone does not reach its start */
	bool may_be_hidden;	 /* it is missing from where it was made, and nothing proves it gone */
	const char *finding; /* if it is missing, a sentence on what is there instead */
	WalScanResult scan;	 /* with the ring, or without it if it is given up */
	TimeLineID timeline; /* of its WAL */
	Source source;
	uint32 history; /* the NOTE_ flags that are true of it */

	Tail *tails;
	int tail_count;
	const char *unread_tail;	   /* its path */
	const char *directory_problem; /* a sentence on why the ring directory was not searched */

	Evidence evidence;
	Veto veto;
	Action action;

	KeptRing kept; /* set as the action is carried out */
} Binding;

/* The ring directory, or NULL if there is none that can be searched without hanging. */
static inline const char *
cluster_directory_to_search(const Cluster *cluster)
{
	return cluster->ring_directory_hangs ? NULL : cluster->ring_directory;
}

/* Was the marker's medium expected to lose its ring? */
static inline bool
binding_is_volatile(const Binding *binding)
{
	return binding->marker_condition == MARKER_OK &&
		   media[binding->marker.medium].loss == LOSS_IS_EXPECTED;
}

/* Is it certain that no other server, archive or subscriber has WAL that was only in the ring? */
static inline bool
binding_wal_stayed_here(const Binding *binding)
{
	return binding->is_unpatched || binding_is_volatile(binding);
}

/* May a scan skip most of the WAL?  Only a server that checks later how far recovery got. */
static inline bool
cluster_scans_quickly(const Cluster *cluster)
{
	return cluster->starting && !cluster->cannot_steer_recovery;
}

/* An operator who names a ring replaces a marker that is missing or damaged. */
static inline bool
binding_is_bound(const Binding *binding)
{
	return binding->marker_condition == MARKER_OK ||
		   (binding->cluster->ring_file != NULL && binding->marker_condition != MARKER_NEWER);
}

/* Has its ring simply disappeared, or is it another directory's of which this one is a copy? */
static inline bool
binding_ring_has_vanished(const Binding *binding)
{
	const RingFile *ring = &binding->ring;

	return binding->marker_condition == MARKER_OK && binding->cluster->ring_file == NULL &&
		   (ring->condition == RING_MISSING ||
			(!binding->own && binding->is_copy &&
			 (ring->condition == RING_LOCKED ||
			  (ring->condition == RING_OK && !binding->scan.reached_limit))));
}

/* Will the next WAL that this node writes need a new timeline? */
static inline bool
binding_leaves_fork(const Binding *binding)
{
	return binding->discard.magic != 0 ||
		   (binding->action == ACTION_DISCARD && !binding_wal_stayed_here(binding));
}

#endif
