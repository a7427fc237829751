/*-------------------------------------------------------------------------
 *
 * fill.h
 *	  Allocate and write every block of a new ring file.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FILL_H
#define NVWAL_FILL_H

#define RING_FILL_UNIT 4096

extern bool fill_ring_file(int fd, const void *head, size_t head_size, off_t length);

#endif
