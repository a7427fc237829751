/*-------------------------------------------------------------------------
 *
 * layout.h
 *	  Where things are in a ring file of format 1.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_LAYOUT_H
#define NVWAL_FLAT_LAYOUT_H

/*
 * In the machine's byte order, after the RingHeader.  "start" and "end" are
 * outside the CRC, on cache lines of their own, and in another 4 kB block than
 * the header.  WAL position p is at RING_DATA_OFFSET + p % size.
 */
#define RING_START_OFFSET 4096
#define RING_END_OFFSET (4096 + 128)
#define RING_DATA_OFFSET 8192

#endif
