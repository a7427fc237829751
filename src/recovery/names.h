/*-------------------------------------------------------------------------
 *
 * names.h
 *	  The files by which a data directory says that it depends on a ring, or has lost one.
 *
 * A server without nvwal stops at each of the directories in pg_replslot, and prints its name.
 * An offline backup leaves those out, so MARKER_COPY is there until the last of them goes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_NAMES_H
#define NVWAL_NAMES_H

#define GUARD_DIR_PREFIX "NVWAL-"
#define MARKER_DIR "pg_replslot/" GUARD_DIR_PREFIX "DO-NOT-DELETE-run-pg_nvwal-status"
#define REPAIR_GUARD_DIR "pg_replslot/" GUARD_DIR_PREFIX "REPAIR-DO-NOT-DELETE-run-pg_nvwal-status"
#define DISCARD_GUARD_DIR \
	"pg_replslot/" GUARD_DIR_PREFIX "DISCARD-DO-NOT-DELETE-run-pg_nvwal-status"

#define MARKER_FILE MARKER_DIR "/binding"
#define MARKER_COPY "pg_wal/NVWAL-binding"

#endif
