/*-------------------------------------------------------------------------
 *
 * nvwal.h
 *	  What the parts of the server module share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_H
#define NVWAL_H

#if !__has_include("access/xlogprovider.h")
#error "This PostgreSQL lacks the WAL provider hook.  Run 'make postgres', or apply the patch in patches/ and rebuild it."
#endif

#include "access/xlog.h"
#include "access/xlogprovider.h"
#include "common/ringfile.h"
#include "compat.h"
#include "storage/lwlock.h"

/* Let the library load into a server without the hook, so that it can say so. */
#pragma weak WalProvider
#pragma weak WalProviderApiVersion
#pragma weak XLogWaitForInsertions
#pragma weak XLogFlushPersisted
#pragma weak WALReadFromFiles
#pragma weak GetXLogInsertEndRecPtr

/* settings.c */
typedef enum RingMode
{
	MODE_AUTO,
	MODE_MAPPED, /* the WAL buffers are the ring */
	MODE_STAGED, /* a commit copies from the buffers to the ring */
} RingMode;

typedef enum WriteMethod
{
	WRITE_STOCK,
	WRITE_DIRECT,
	WRITE_OPEN_DIRECT,
	WRITE_MMAP,
} WriteMethod;

extern char *nvwal_directory;
extern int nvwal_medium;
extern int nvwal_size_mb;
extern uint64 nvwal_discard_nonce;
extern int nvwal_write_method;
extern bool nvwal_partial_page_writes;
extern bool nvwal_assume_persistent_cache;

extern void settings_define(void);
extern bool settings_want_ring(void);
extern bool settings_staged(void);
extern const char *settings_mode_name(void);

/* shmem.c */
typedef enum RingState
{
	STATE_NO_RING,
	STATE_WAITING, /* for recovery to end, or a stream to begin */
	STATE_ACTIVE,
	STATE_STOPPED, /* this and the rest are final */
	STATE_RING_DELETED,
	STATE_MARKER_DELETED,
} RingState;

typedef struct NvwalShared
{
	RingPositions positions;
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint32 state; /* a RingState; changed under both locks */
	bool streaming;			/* is it the walreceiver's ring? */
	TimeLineID timeline;

	/* For segment writes */
	char more_padding[PG_CACHE_LINE_SIZE];
	XLogRecPtr whole_upto;		 /* pages before it were written whole in this
								 * run; under WALWriteLock */
	pg_atomic_uint64 prefaulted; /* the last segment that was read ahead */
} NvwalShared;

typedef struct WaitEvents
{
	uint32 persist;
	uint32 marker;
} WaitEvents;

extern NvwalShared *nvwal_shared; /* NULL unless preloaded */
extern LWLock *nvwal_state_lock;  /* serializes the life cycle; taken first */
extern LWLock *nvwal_copy_lock;	  /* serializes staging into the ring */
extern WaitEvents nvwal_wait;

extern void shmem_install_hooks(void);

static inline bool
ring_is_active(void)
{
	return pg_atomic_read_u32(&nvwal_shared->state) == STATE_ACTIVE;
}

/* startup.c: set in the postmaster, and inherited by its children */
typedef struct StartReport
{
	XLogRecPtr recovered_from;
	XLogRecPtr recovered_to;
	uint64 discarded_nonce;
} StartReport;

extern Ring nvwal_ring; /* base is NULL if there is none */
extern RingFile nvwal_file;
extern StartReport nvwal_start_report;

extern int startup_buffer_pages(void);
extern char *startup_shmem_init(const ControlFileData *control);
extern void startup_detach(void);

/* directory.c */
extern char *directory_check(void);
extern void directory_tidy(const char *directory);

/* earlylog.c */
extern void earlylog_record(bool on);

/* sigbus.c */
typedef enum MappingKind
{
	MAPPING_RING,
	MAPPING_SEGMENT,
	NUM_MAPPINGS,
} MappingKind;

extern void sigbus_watch(MappingKind kind, const char *base, size_t size, const char *path);

/* lifecycle.c */
extern void lifecycle_activate(TimeLineID timeline, XLogRecPtr lsn, bool streaming);
extern void lifecycle_deactivate(RingState next);
extern void lifecycle_end_of_recovery(void);
extern RingState lifecycle_check_files(void);
extern XLogRecPtr lifecycle_drain(void);

/* commit.c */
extern bool commit_persist(XLogRecPtr upto);
extern XLogRecPtr commit_persisted(bool for_others);
extern void commit_flushed(XLogRecPtr upto);

/* standby.c */
extern void standby_received(const char *buf, XLogRecPtr lsn, Size count);
extern bool standby_persist(XLogRecPtr upto);
extern void standby_flushed(XLogRecPtr upto, TimeLineID timeline);
extern void standby_end_of_stream(void);
extern void standby_drain(void);

/* reader.c */
extern bool reader_read(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline, WALReadError *error);

/* watchdog.c */
extern void watchdog_register(void);

/* segcheck.c: set in the postmaster, and inherited by its children */
extern uint32 segment_sector_size;
extern Medium segment_medium;
extern bool segment_may_be_shared;

extern void segcheck_settings(void);
extern bool segcheck_is_allocated(int fd);

/* segwrite.c */
extern void segwrite_prefault(void);
extern WalProviderWriteMode segwrite_mode(void);
extern void segwrite_write(const char *buffers, Size size, XLogRecPtr from, XLogRecPtr upto, TimeLineID timeline);

#endif
