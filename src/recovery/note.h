/*-------------------------------------------------------------------------
 *
 * note.h
 *	  What a data directory has to remember of a ring once the marker is gone.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_NOTE_H
#define NVWAL_NOTE_H

#include "access/xlogdefs.h"
#include "port/pg_crc32c.h"
#include "recovery/names.h"

typedef enum NoteKind
{
	NOTE_REPAIR,  /* the ring was lost, and streaming has not made up for it yet */
	NOTE_DISCARD, /* the ring was discarded, so new WAL needs a new timeline */
	NOTE_APPLIED, /* the ring was applied, and crash recovery has to get that far */
	NOTE_LOST,	  /* commits were discarded: warn, and write no new commit below end_of_wal */
	NOTE_WRITTEN, /* during a repair: the lost ring had been written up to end_of_wal */
} NoteKind;

/* What is known of a lost ring.  Stored in notes: do not renumber. */
#define NOTE_WAITED 1		   /* synchronous standbys may have its WAL */
#define NOTE_DECODED_DRAINED 2 /* this very directory's logical slots saw only drained WAL */
#define NOTE_MAY_BE_HIDDEN 4   /* when the repair began, nothing proved that the ring was gone */
#define NOTE_SINGLE_USER 8	   /* only single-user mode has run since a primary's ring vanished */

#define NOTE_MAGIC 0x544E564E /* "NVNT" */
#define NOTE_VERSION 1

/*
 * The contents of a note, in the machine's byte order.
 *
 * end_of_wal is normally the end of the last intact record in pg_wal when the note was first
 * written.  In NOTE_LOST it also covers the whole pages of a record that was cut off.  In
 * NOTE_WRITTEN it is how far the lost ring had been written.
 */
typedef struct Note
{
	uint32 magic; /* 0 if there is no note */
	uint32 version;
	uint64 nonce;		   /* of the ring; 0 if that is unknown */
	XLogRecPtr end_of_wal; /* see above */
	TimeLineID timeline;
	uint32 source; /* a Source */
	uint32 flags;  /* the NOTE_ flags above */
	pg_crc32c crc; /* of all that precedes it */
} Note;

/* Where the WAL in a ring came from.  Stored in notes: do not renumber. */
typedef enum Source
{
	SOURCE_SELF,	/* this node was the primary */
	SOURCE_PRIMARY, /* this node streamed from a primary */
	SOURCE_STANDBY, /* this node streamed from another standby */
} Source;

/* Did note_read() find one? */
static inline bool
note_exists(Note note)
{
	return note.magic != 0;
}

extern void note_write(NoteKind kind, Note note);
extern Note note_read(NoteKind kind, TimeLineID timeline);
extern void note_remove(NoteKind kind);
extern bool note_repair_or_discard_pending(void);
extern void note_remove_marker_copy(void);

extern void note_mark_spent(uint64 nonce);
extern bool note_is_spent(uint64 nonce);
extern void note_forget_spent(uint64 nonce);

#endif
