/*-------------------------------------------------------------------------
 *
 * sigbus.h
 *	  Name the file when a bad block in one of our mappings kills a process.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SIGBUS_H
#define NVWAL_SIGBUS_H

typedef enum MappingKind
{
	MAPPING_RING,
	MAPPING_SEGMENT,
	NUM_MAPPINGS,
} MappingKind;

extern void sigbus_watch(MappingKind kind, const char *base, size_t size, const char *path);

#endif
