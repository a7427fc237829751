/*-------------------------------------------------------------------------
 *
 * pg_nvwal.h
 *	  The commands of pg_nvwal, and what they share.
 *
 * Each *_command() function returns the program's exit status.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PG_NVWAL_H
#define NVWAL_PG_NVWAL_H

#include "pg_nvwal/scratch.h"
#include "lib/stringinfo.h"
#include "pg_nvwal/preflight.h"
#include "pg_nvwal/options.h"
#include "recovery/state.h"

/* advise.c */
extern int advise_command(const Options *options);

/* check.c */

/* The server would start, but without its ring or without one of its settings. */
#define EXIT_NOT_AS_CONFIGURED 2

extern int check_command(const Options *options);

/* drain.c */
extern int drain_command(const Options *options);
extern int discard_command(const Options *options);

/* probe.c */
extern int probe_command(const Options *options);

/* rings.c */
extern int rings_list_command(const Options *options);
extern int rings_remove_command(const Options *options);

/* status.c */
extern int status_command(const Options *options);
extern const Finding *status_find_refusal(const Options *options, const Preflight *preflight);

/* cluster.c */

/* What to say if cluster_may_have_missed_a_ring(). */
#define MISSED_RING_MESSAGE \
	"there is no marker, but the configuration was not found or does not parse, so the ring directory was not searched"
#define MISSED_RING_HINT \
	"Give the directory of postgresql.conf to -D, or name the ring directory with --directory."

extern Cluster cluster_enter(const Options *options, bool predict_start);
extern long cluster_server_pid(void);
extern bool cluster_may_have_missed_a_ring(const ClusterState *state);

/* config.c */
extern void config_find(Options *options);
extern bool config_is_known(void);
extern char *config_complaints(void);
extern const char *config_file(void);
extern const char *const *config_arguments(void);
extern const char *config_working_directory(void);
extern const char *config_value(const char *name);
extern const char *config_ring_directory(const Options *options);

/* elog.c */

/*
 * The parts of the last ereport().  One at level DEBUG1 prints nothing, so callers use that level
 * to get a message's text.
 */
extern char last_message[];
extern char last_detail[];
extern char last_hint[];

/* output.c */
extern void output_begin(bool json);
extern void output_text(const char *key, const char *value);
extern void output_number(const char *key, uint64 value);
extern void output_decimal(const char *key, double value);
extern void output_flag(const char *key, bool value);
extern void output_settings(const char *key, const char *const *pairs);
extern void output_end(void);
extern void output_paragraphs(const char *text);

/* program.c */
extern char *program_path(const Options *options, const char *name);
extern bool program_has_hook(const Options *options);
extern bool program_run(const char *const *argv, int stream, StringInfo output);

/* query.c */
#define QUERY_CONNECT_HINT "Run this as a user that can connect without a password, or set PGUSER."

extern const char *query_connect(const Options *options);
extern bool query_run(const Options *options, const char *database, const char *sql,
					  StringInfo rows);
extern bool query_run_all(const Options *options, const char *database,
						  const char *const *statements, StringInfo rows);

/* sources.c */
extern char *sources_of_message(const Options *options, const Message *message);
extern char *sources_of_settings(const Options *options, const char *names);
extern bool sources_split_list(const Options *options, const char *list, ScratchRun *run);

/* textfile.c */
extern char *textfile_line(const char *path, int number);

#endif
