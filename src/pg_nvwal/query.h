/*-------------------------------------------------------------------------
 *
 * query.h
 *	  Send read-only queries to the running server, through psql.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_QUERY_H
#define NVWAL_QUERY_H

#include "lib/stringinfo.h"
#include "pg_nvwal/options.h"

#define QUERY_CONNECT_HINT "Run this as a user that can connect without a password, or set PGUSER."

extern const char *query_connect(const Options *options);
extern bool query_run(const Options *options, const char *database, const char *sql,
					  StringInfo rows);
extern bool query_run_all(const Options *options, const char *database,
						  const char *const *statements, StringInfo rows);

#endif
