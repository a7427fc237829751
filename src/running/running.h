/*-------------------------------------------------------------------------
 *
 * running.h
 *	  What a running server does with its own ring.  See running.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RUNNING_H
#define NVWAL_RUNNING_H

#include "access/xlogdefs.h"
#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "portability/instr_time.h"
#include "recovery/unused_rings.h"
#include "running/current_ring.h"

/* running.c */
extern void running_share(void);

/* lifecycle.c */
extern void lifecycle_share(void);
extern bool lifecycle_is_switched_off(void);
extern const char *lifecycle_inactive_reason(bool is_primary);
extern int lifecycle_marker_error(void);
extern void lifecycle_activate(TimeLineID timeline, XLogRecPtr received, bool cascaded);
extern void lifecycle_deactivate(RingState next);
extern void lifecycle_handle_failed_write(void);
extern void lifecycle_give_up_ring(void);
extern bool lifecycle_record_standby_wait(void);
extern void lifecycle_finish_switch(void);
extern void lifecycle_end_of_recovery(TimeLineID timeline);
extern void lifecycle_images_off(bool is_primary);
extern void lifecycle_checkpoint(void);
extern void lifecycle_record_written(void);
extern void lifecycle_adjust(void);
extern void lifecycle_check(void);

/* drain.c */
extern void drain_after_flush(XLogRecPtr upto, instr_time began);
extern void drain_record_position(XLogRecPtr upto);
extern void drain_catch_up(void);
extern XLogRecPtr drain_position(void);
extern XLogRecPtr drain_inserted(void);
extern void drain_received_upto(XLogRecPtr upto);
extern void drain_received(void);
extern bool drain_standby_is_needed(XLogRecPtr upto);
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
extern void drain_request_wait(XLogRecPtr upto);

/* kept_ring.c */
extern void kept_ring_remember(const KeptRing *ring);
extern void kept_ring_remove_if_replayed(bool recovery_has_ended);

/* page_images.c */
extern void page_images_install(void);
extern void page_images_before_replay(XLogReaderState *record);
extern void page_images_begin(const ControlFileData *control);
extern const char *page_images_missing_reason(bool is_primary);

/* next_segments.c */
extern bool next_segments_prepare(void);
extern void next_segments_abandon(void);

/* replace_policy.c */
extern bool replace_policy_step(void);
extern void replace_policy_retry_soon(void);

/* stuck_receiver.c */
extern void stuck_receiver_share(void);
extern void stuck_receiver_begin_write(uint64 nonce);
extern void stuck_receiver_end_write(void);
extern bool stuck_receiver_was_left_behind(void);
extern void stuck_receiver_leave_behind(void);

/* sync_standbys.c */
extern bool sync_standbys_are_awaited(void);
extern bool sync_standbys_are_all_logical(void);
extern bool sync_standbys_are_streaming(void);
extern bool sync_standbys_have_flushed(XLogRecPtr upto);
extern void sync_standbys_require_flush(bool for_flush);

/* watchdog.c */
extern PGDLLEXPORT void nvwal_watchdog_main(Datum arg);
extern void watchdog_register(void);
extern bool watchdog_sees_stop(void);
extern void watchdog_require(void);

/* first_ring.c */
extern bool first_ring_device_was_stalled;

extern bool first_ring_device_answers(void);
extern bool first_ring_directory_is_readable(void);
extern char *first_ring_prepare_directory(void);
extern void first_ring_create(const char *directory, const ControlFileData *control);

/* replacement.c */
typedef enum ReplacementProgress
{
	REPLACEMENT_NONE,
	REPLACEMENT_BEING_MADE,
	REPLACEMENT_STALLED, /* being made, but overdue */
	REPLACEMENT_READY,
} ReplacementProgress;

extern void replacement_share(void);
extern bool replacement_settings_have_changed(void);
extern void replacement_remember_settings(void);
extern void replacement_remove_old(void);
extern void replacement_begin(void);
extern ReplacementProgress replacement_poll(void);
extern void replacement_cancel(void);
extern bool replacement_adopt(void);

/* health.c */

/*
 * The next three return STATE_ACTIVE on success, or else the fault that they found.  They return
 * STATE_WAITING if the device did not answer in time, or the ring no longer has this nonce.
 */
extern RingState health_check(uint64 nonce);
extern RingState health_renew(uint64 nonce, TimeLineID timeline, XLogRecPtr lsn);
extern RingState health_record_start(uint64 nonce, XLogRecPtr lsn);

extern void health_share(void);
extern void health_forget_killed_errand(void);
extern bool health_block_errands(void);
extern void health_allow_errands(void);
extern RingState health_write_fault(void);
extern bool health_is_stalled(void);
extern void health_report_fault(RingState fault);

#endif
