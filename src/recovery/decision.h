/*-------------------------------------------------------------------------
 *
 * decision.h
 *	  What to do about a ring when a cluster starts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DECISION_H
#define NVWAL_DECISION_H

/* First question: is a ring owed to this WAL? */
typedef enum Debt
{
	DEBT_NONE,
	DEBT_VOID,		/* one was, to a history that a restore or another server has replaced */
	DEBT_UNCLAIMED, /* nothing says so, but a ring seems to continue this WAL */
	DEBT_RING,		/* a marker, a note or the operator says so */
} Debt;

/* Second question: is that ring here, and does it fit? */
typedef enum Fate
{
	FATE_FITS,
	FATE_LOST,	   /* missing, damaged, or of no use to this WAL */
	FATE_DOUBTFUL, /* in use, or the fault may be with pg_wal or the operator's choice of file */
	FATE_OUT_OF_REACH, /* probably intact, but not for this user or release to read */
} Fate;

/* Third question: if not, who else has the commits, and what has the operator agreed to? */
typedef enum Elsewhere
{
	ELSEWHERE_NOWHERE,
	ELSEWHERE_DEVICE, /* which may be unmounted, or hidden by another mount */
	ELSEWHERE_STANDBYS,
} Elsewhere;

typedef enum Consent
{
	CONSENT_NONE,
	CONSENT_IF_NOWHERE, /* to losing commits that are nowhere else */
	CONSENT_LOSS,		/* to losing them wherever else they are */
	CONSENT_FORCE,		/* to dropping even a ring that fits, or is out of reach */
} Consent;

typedef struct Evidence
{
	Debt debt;
	Fate fate;
	Elsewhere elsewhere;
	Consent consent;
	bool can_repair; /* the node will stream from another, or be rewound */
} Evidence;

typedef enum Action
{
	ACTION_START,	  /* there is nothing to do */
	ACTION_APPLY,	  /* copy the ring to pg_wal, and retire it if it is ours */
	ACTION_SET_ASIDE, /* cut the tie to a ring that is no longer owed */
	ACTION_DISCARD,	  /* go on without its commits */
	ACTION_REPAIR,	  /* get them back by streaming, or go on doing so */
	ACTION_REFUSE,
} Action;

extern Action decide(Evidence evidence);

#endif
