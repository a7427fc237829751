/*-------------------------------------------------------------------------
 *
 * trial.h
 *	  The module's side of "pg_nvwal check" and "pg_nvwal status".
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TRIAL_H
#define NVWAL_TRIAL_H

#include "port/trial_protocol.h"

/* trial.c.  These do nothing in a real start. */
extern void trial_begin(void);
extern void trial_end_of_init(void);
extern void trial_judge_settings(void);

/* answer.c */
extern const char *answer_option(const char *name);
extern void answer_record(const char *kind, const char *first, const char *second);
extern void answer_set_subject(const char *setting_names);

/* parse.c */
extern void parse_configuration(const char *config_file, const char *data_directory);
extern void parse_library_list(const char *list);

#endif
