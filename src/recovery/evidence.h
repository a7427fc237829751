/*-------------------------------------------------------------------------
 *
 * evidence.h
 *	  Find out what a stopped cluster owes to a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_EVIDENCE_H
#define NVWAL_EVIDENCE_H

#include "catalog/pg_control.h"
#include "recovery/decision.h"
#include "recovery/note.h"
#include "recovery/walscan.h"

/* The cluster in the working directory, and what its operator has said. */
typedef struct Cluster
{
	const ControlFileData *control;
	const char *ring_directory; /* or NULL */
	const char *ring_file;		/* use this in place of the marker's; or NULL */
	uint64 discard_nonce;		/* or 0 */
	bool discard_any;
	bool discard_intact; /* and do not drain it instead */
	bool archiving;
	bool starting; /* a server is about to run on it */
	bool single_user;
	bool has_conninfo; /* primary_conninfo is set */
} Cluster;

typedef struct Binding
{
	const Cluster *cluster;
	Marker marker;
	RingFile ring; /* the ring in question, locked if possible */
	uint64 nonce;  /* its nonce, or 0 if that is unknown */
	bool is_stale; /* it is an old copy of the ring */
	WalScanResult scan;
	Note repair; /* the notes that still hold */
	Note discard;
	Note applied;
	TimeLineID timeline; /* of the ring's WAL */
	Source source;
	Evidence evidence;
	Action action;
} Binding;

extern void binding_examine(Binding *binding, const Cluster *cluster);

#endif
