/*-------------------------------------------------------------------------
 *
 * decide.h
 *	  Decide what a start does about the ring of the last run.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DECIDE_H
#define NVWAL_DECIDE_H

/* First question: does this cluster's WAL need a ring to be complete? */
typedef enum RingRequired
{
	REQUIRED_NO,
	REQUIRED_NO_LONGER, /* it did, before a clean stop, reset, restore or run without nvwal */
	REQUIRED_PERHAPS,	/* a ring was found with no marker, or the marker is unusable */
	REQUIRED_YES,		/* a marker, a note or the operator says so */
} RingRequired;

/* Second question: is that ring here, and does it continue pg_wal? */
typedef enum RingCheckResult
{
	CHECK_FITS,
	CHECK_LOST,		/* missing, damaged, or of no use to this WAL */
	CHECK_DOUBTFUL, /* in use, or the fault may be with pg_wal or the operator's choice of file */
	CHECK_OUT_OF_REACH, /* probably intact, but not for this user or release to read */
} RingCheckResult;

/* Third question: if not, where else may its commits be, and what has the operator agreed to? */
typedef enum OtherCopy
{
	OTHER_COPY_NONE,
	OTHER_COPY_ON_DEVICE, /* which may be unmounted, or hidden by another mount */
	OTHER_COPY_ON_STANDBYS,
} OtherCopy;

typedef enum Consent
{
	CONSENT_NONE,
	CONSENT_IF_NO_OTHER_COPY, /* to losing commits that are nowhere else */
	CONSENT_LOSS,			  /* to losing them wherever else they are */
	CONSENT_FORCE,			  /* to dropping even a ring that fits, or is out of reach */
} Consent;

/* How the search for rings went. */
typedef enum SearchResult
{
	SEARCH_OK,
	SEARCH_RINGS_DISAGREE, /* two rings continue pg_wal in different ways */
	SEARCH_INCOMPLETE,	   /* a restore could not read a ring, or the ring directory */
} SearchResult;

/* Everything that the decision depends on. */
typedef struct Evidence
{
	RingRequired required;
	RingCheckResult check;
	OtherCopy other_copy;
	Consent consent;
	bool can_repair; /* the node will stream from another, or be rewound */

	/* The rest can only veto the action that those lead to. */
	SearchResult search;
	bool discard_is_pending;  /* an earlier discard has not got its new timeline yet */
	bool wal_stayed_here;	  /* no one else can have WAL that was only in the ring */
	bool lacks_hook;		  /* the server can neither repair nor force a new timeline */
	bool leaves_standby_mode; /* a standby is being started as a primary */

	/* The ring may be on a device that is not mounted yet, and its directory is missing. */
	bool device_is_absent;

	/* This is single-user mode, on a standby, a backup or a node that was just promoted. */
	bool single_user_would_write;

	/* These two are known only if decide_needs_end_of_wal(). */
	bool wal_lacks_checkpoint; /* a primary's WAL ends before its last checkpoint */
	bool wal_is_behind_data;   /* the WAL ends before minRecoveryPoint */
} Evidence;

typedef enum Action
{
	ACTION_START,	  /* there is nothing to do */
	ACTION_APPLY,	  /* copy the ring to pg_wal, and remove it if it is ours */
	ACTION_SET_ASIDE, /* remove the marker of a ring that is no longer required */
	ACTION_DISCARD,	  /* go on without the ring's commits */
	ACTION_REPAIR,	  /* get them back by streaming, or go on doing so */
	ACTION_REFUSE,
} Action;

/* Why a start is refused, whatever the three questions lead to. */
typedef enum Veto
{
	VETO_NONE,
	VETO_RINGS_DISAGREE,
	VETO_SEARCH_INCOMPLETE, /* a restore cannot tell whether a ring continues it */
	VETO_LACKS_CHECKPOINT,	/* a primary's pg_wal ends before its last checkpoint */
	VETO_LEAVES_EARLY,		/* a standby with files ahead of its WAL starts as a primary */
	VETO_NEEDS_HOOK,		/* a repair or a new timeline is due, and there is no hook */
	VETO_DEVICE_ABSENT,		/* a repair would begin before the ring's device is there */
	VETO_SINGLE_USER,		/* single-user mode would write WAL on the old timeline */
} Veto;

typedef struct Decision
{
	Action action; /* ACTION_REFUSE if there is a veto */
	Veto veto;
} Decision;

extern Decision decide(Evidence e);
extern Action decide_without_vetoes(Evidence e);
extern bool decide_needs_end_of_wal(Evidence e);
extern bool decide_needs_new_timeline(Evidence e, Action action);

/* Does the node go on without the ring's WAL, at least for now? */
static inline bool
decide_gives_up_ring(Action action)
{
	return action == ACTION_DISCARD || action == ACTION_REPAIR;
}

#endif
