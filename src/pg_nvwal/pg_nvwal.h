/*-------------------------------------------------------------------------
 *
 * pg_nvwal.h
 *	  The commands of the offline tool.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PG_NVWAL_H
#define NVWAL_PG_NVWAL_H

/* Exit codes.  The last three are those of "status". */
#define EXIT_OK 0
#define EXIT_ERROR 1
#define EXIT_IN_RING 2 /* stopped, and depends on a usable ring */
#define EXIT_REFUSED 3 /* stopped, and a server would refuse to start */
#define EXIT_RUNNING 4

typedef struct Options
{
	const char *program;		/* argv[0] */
	const char *data_directory; /* paths are absolute, or NULL if not given */
	const char *ring_directory;
	const char *ring_file;
	const char *argument;
	bool json;
	bool force;
} Options;

/* cluster.c */
extern int command_status(const Options *options);
extern int command_drain(const Options *options);
extern int command_discard(const Options *options);

/* rings.c */
extern int command_list(const Options *options);
extern int command_remove(const Options *options);

/* probe.c */
extern int command_probe(const Options *options);

/* config.c */
extern const char *configured_ring_directory(const Options *options);

/* output.c */
extern void output_begin(bool json);
extern void output_text(const char *key, const char *value);
extern void output_number(const char *key, uint64 value);
extern void output_end(void);

/* elog.c: the text of the last message, which DEBUG1 keeps without printing */
extern char last_message[];
extern char last_detail[];
extern char last_hint[];

#endif
