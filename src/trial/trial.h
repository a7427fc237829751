/*-------------------------------------------------------------------------
 *
 * trial.h
 *	  The module's side of "pg_nvwal check" and "pg_nvwal status".
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TRIAL_H
#define NVWAL_TRIAL_H

/* trial.c.  These do nothing in a real start. */
extern void trial_begin(void);
extern void trial_end_of_init(void);
extern void trial_judge_settings(void);

#endif
