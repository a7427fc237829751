/*-------------------------------------------------------------------------
 *
 * options.h
 *	  pg_nvwal's command line, as parsed, and its exit codes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_OPTIONS_H
#define NVWAL_OPTIONS_H

/* Exit codes.  The last four are those of "status". */
#define EXIT_OK 0
#define EXIT_ERROR 1
#define EXIT_NEEDS_NVWAL 2 /* stopped, and its next start needs nvwal */
#define EXIT_REFUSED 3	   /* stopped, and a server would refuse to start */
#define EXIT_RUNNING 4
#define EXIT_UNKNOWN 5 /* crashed, and the ring directory is not known */

typedef struct Options
{
	const char *program;		/* our own absolute path */
	const char *data_directory; /* paths are absolute, or NULL if not given */
	const char *ring_directory;
	const char *ring_file;
	const char *argument;
	char **arguments; /* all of them, if the command takes many; ends with NULL */
	int seconds;	  /* how long "advise" watches the server */
	bool json;
	bool force;
	bool accept_loss;
	bool dry_run;
} Options;

#endif
