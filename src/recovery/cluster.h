/*-------------------------------------------------------------------------
 *
 * cluster.h
 *	  What the caller knows of a stopped cluster, and its operator's wishes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RECOVERY_CLUSTER_H
#define NVWAL_RECOVERY_CLUSTER_H

#include "catalog/pg_control.h"
#include "recovery/decide.h"
#include "ring/medium.h"

/* The cluster in the working directory.  The server or pg_nvwal fills this in. */
typedef struct Cluster
{
	const ControlFileData *control;
	const char *ring_directory; /* nvwal.directory, or NULL */
	bool ring_directory_hangs;	/* reading it would never return */
	const Medium *medium;		/* nvwal.medium, or NULL if that is unknown */
	const char *ring_file;		/* a ring to use in place of the marker's, or NULL */
	Consent consent;			/* from "pg_nvwal discard", for whichever ring is required */
	uint64 discard_nonce;		/* nvwal.discard_ring, or 0 */
	bool discards_lost_ring;	/* nvwal.on_lost_ring = discard */
	bool archiving;				/* segments that a ring completes are to be archived */
	bool starting;				/* a server is about to run on it */
	bool is_dry_run;			/* pg_nvwal only asks what that start would do */
	bool lacks_hook;			/* that server lacks the core hook */
	bool single_user;
	bool has_conninfo; /* primary_conninfo is set */
	bool has_target;   /* a recovery target is set */
} Cluster;

/* The ring directory, or NULL if there is none that can be searched without hanging. */
static inline const char *
cluster_directory_to_search(const Cluster *cluster)
{
	return cluster->ring_directory_hangs ? NULL : cluster->ring_directory;
}

/*
 * May a scan skip most of the WAL?  Only in a real start of a server with the hook, which checks
 * afterwards how far recovery got.
 */
static inline bool
cluster_scans_quickly(const Cluster *cluster)
{
	return cluster->starting && !cluster->is_dry_run && !cluster->lacks_hook;
}

#endif
