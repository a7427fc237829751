/*-------------------------------------------------------------------------
 *
 * sources.h
 *	  Find where a setting is set, with the server's own parser.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SOURCES_H
#define NVWAL_SOURCES_H

#include "pg_nvwal/scratch.h"

extern char *sources_of_message(const Options *options, const Message *message);
extern char *sources_of_settings(const Options *options, const char *names);
extern bool sources_split_list(const Options *options, const char *list, ScratchRun *run);

#endif
