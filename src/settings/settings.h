/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The nvwal.* settings, and the checks of the ring directory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SETTINGS_H
#define NVWAL_SETTINGS_H

#include "ring/medium.h"
#include "utils/guc.h"

typedef enum OnLostRing
{
	LOST_RING_REFUSE,
	LOST_RING_DISCARD,
} OnLostRing;

/*
 * nvwal's settings, and what follows from them.  The settings for how pg_wal is written are in
 * segment_setup.
 */
typedef struct Settings
{
	char *directory;
	const Medium *medium;
	const RingWriter *writer;
	int size_mb;
	int mapped_pages; /* if the ring is to be the WAL buffers, how many; else 0 */
	int max_writes;
	int max_undrained_age; /* in milliseconds */
	int on_lost_ring;
	bool enabled;
	bool use_ring;
	bool allow_unpatched;
	bool wants_ring;				 /* set up for a ring, even if "enabled" is off */
	bool ring_is_replaceable;		 /* the ring can come and go while the server runs */
	const char *missing_hook_reason; /* why these settings do not work on this server, or NULL */
	uint64 discard_nonce;
} Settings;

extern Settings settings;

extern void settings_define(void);

/* directory.c */
extern bool directory_check_hook(char **value, void **extra, GucSource source);
extern char *directory_absolute(const char *setting);
extern char *directory_prepare(void);
extern char *directory_or_ancestor(void);
extern void directory_check_medium(const char *directory, const Medium *medium);
extern bool directory_error_stops_start(int sqlerrcode);

#endif
