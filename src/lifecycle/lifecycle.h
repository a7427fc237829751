/*-------------------------------------------------------------------------
 *
 * lifecycle.h
 *	  When the ring is active, and how it is drained.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LIFECYCLE_H
#define NVWAL_LIFECYCLE_H

#include "access/xlogdefs.h"
#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "live/live.h"
#include "portability/instr_time.h"
#include "recovery/unused_rings.h"

extern void lifecycle_share(void);
extern bool lifecycle_is_switched_off(void);
extern const char *lifecycle_obstacle(bool is_primary);
extern int lifecycle_marker_error(void);
extern void lifecycle_activate(TimeLineID timeline, XLogRecPtr received, bool cascaded);
extern void lifecycle_deactivate(RingState next);
extern void lifecycle_note_failed_write(void);
extern void lifecycle_give_up_ring(void);
extern bool lifecycle_note_waiting(void);
extern void lifecycle_finish_switch(void);
extern void lifecycle_end_of_recovery(TimeLineID timeline);
extern void lifecycle_images_off(bool is_primary);
extern void lifecycle_checkpoint(void);
extern void lifecycle_record_written(void);
extern void lifecycle_adjust(void);
extern void lifecycle_check(void);

/* drain.c */
extern void drain_flushed(XLogRecPtr upto, instr_time began);
extern void drain_note(XLogRecPtr upto);
extern void drain_catch_up(void);
extern XLogRecPtr drain_position(void);
extern XLogRecPtr drain_inserted(void);
extern void drain_received_upto(XLogRecPtr upto);
extern void drain_received(void);
extern bool drain_is_due(XLogRecPtr upto);
extern void drain_standby(XLogRecPtr upto);
extern void drain_committed(void);

/* drain_age.c */
extern void drain_age_share(void);
extern void drain_age_reset(void);
extern bool drain_age_is_over_limit(void);

/* drain_request.c */
extern void drain_request_share(void);
extern void drain_request_listen(void);
extern void drain_request_serve(void);
extern void drain_wait(XLogRecPtr upto);

/* kept_ring.c */
extern void kept_ring_remember(const KeptRing *ring);
extern void kept_ring_remove_if_replayed(bool recovery_has_ended);

/* page_images.c */
extern void hints_install(void);
extern void hints_before_replay(XLogReaderState *record);
extern void hints_begin(const ControlFileData *control);
extern const char *hints_obstacle(bool is_primary);

/* next_segments.c */
extern bool segments_prepare_next(void);
extern void segments_abandon_next(void);

/* replace.c */
extern bool replace_adjust(void);
extern void replace_retry_soon(void);

/* stuck_receiver.c */
extern void stuck_receiver_share(void);
extern void stuck_receiver_begin_write(uint64 nonce);
extern void stuck_receiver_end_write(void);
extern bool stuck_receiver_was_left_behind(void);
extern void stuck_receiver_leave_behind(void);

/* sync_standbys.c */
extern bool syncrep_is_expected(void);
extern bool syncrep_has_only_subscribers(void);
extern bool syncrep_is_streaming(void);
extern bool syncrep_has(XLogRecPtr upto);
extern void syncrep_wait_for_flush(bool for_flush);

/* watchdog.c */
extern PGDLLEXPORT void nvwal_watchdog_main(Datum arg);
extern void watchdog_register(void);
extern bool watchdog_sees_stop(void);
extern void watchdog_require(void);

#endif
