/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The nvwal.* settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SETTINGS_H
#define NVWAL_SETTINGS_H

#include "ring/medium.h"

typedef enum OnLostRing
{
	LOST_RING_REFUSE,
	LOST_RING_DISCARD,
} OnLostRing;

/* Those for pg_wal are in segment_setup. */
typedef struct Settings
{
	char *directory;
	const Medium *medium;
	const RingWriter *writer;
	int size_mb;
	int buffer_pages; /* how many WAL buffers we supply; 0 leaves that to core */
	int max_writes;
	int on_lost_ring;
	bool enabled;
	bool use_ring;
	bool wants_ring;
	uint64 discard_nonce;
} Settings;

/* Gets each value that could stop a start, as a check hook does. */
typedef bool (*SettingCheck)(const char *name, const char *value);

extern Settings settings;

extern void settings_define(SettingCheck check);
extern const RingWriter *settings_writer_for(const Medium *row, const char *mode_name);
extern int settings_buffer_pages(void);

#endif
