/*-------------------------------------------------------------------------
 *
 * parse.h
 *	  Lend the server's parsers to pg_nvwal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PARSE_H
#define NVWAL_PARSE_H

extern void parse_configuration(const char *config_file, const char *data_directory);
extern void parse_library_list(const char *list);

#endif
