/*-------------------------------------------------------------------------
 *
 * medium.h
 *	  What a ring is stored on, and how a store becomes durable there.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MEDIUM_H
#define NVWAL_MEDIUM_H

/* Stored in the marker: do not renumber. */
typedef enum Medium
{
	MEDIUM_PMEM,
	MEDIUM_BLOCK,
	MEDIUM_VOLATILE,
	MEDIUM_EMULATED,
} Medium;

#define NUM_MEDIA (MEDIUM_EMULATED + 1)

/* What a directory turns out to be. */
typedef struct MediumProbe
{
	Medium medium;		/* never MEDIUM_EMULATED */
	const char *reason; /* a sentence on how we know */
} MediumProbe;

extern const char *medium_name(Medium medium);
extern bool medium_is_memory(const char *path);
extern uint64 medium_filesystem_id(const char *path);
extern int medium_scratch_file(const char *directory);
extern MediumProbe medium_probe(const char *directory);
extern void medium_check_environment(Medium medium);
extern char *medium_map(Medium medium, int fd, size_t size);
extern void medium_copy(Medium medium, void *dest, const void *src, size_t count);
extern bool medium_copy_flushes(Medium medium);
extern void medium_flush(Medium medium, void *addr, size_t count);
extern void medium_fence(Medium medium);

#endif
