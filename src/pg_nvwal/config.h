/*-------------------------------------------------------------------------
 *
 * config.h
 *	  Find a cluster's configuration, and ask the server program for its settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CONFIG_H
#define NVWAL_CONFIG_H

#include "pg_nvwal/options.h"

extern void config_find(Options *options);
extern bool config_is_known(void);
extern char *config_complaints(void);
extern const char *config_file(void);
extern const char *const *config_arguments(void);
extern const char *config_working_directory(void);
extern const char *config_value(const char *name);
extern const char *config_ring_directory(const Options *options);

#endif
