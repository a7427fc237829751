/*-------------------------------------------------------------------------
 *
 * answer.h
 *	  Read the question of pg_nvwal, and write the answer.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ANSWER_H
#define NVWAL_ANSWER_H

#include "port/trial_protocol.h"

extern const char *answer_option(const char *name);
extern void answer_record(const char *kind, const char *first, const char *second);
extern void answer_set_subject(const char *setting_names);

#endif
