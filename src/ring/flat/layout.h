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
 * The file has a RingHeader at 0, then the 8-byte words "start" and "end", and then the WAL.  The
 * two words are in the machine's byte order, and no CRC covers them.  Each has a cache line of its
 * own, in a different 4 kB block from the header.  WAL position p is at RING_DATA_OFFSET + p %
 * size.
 */
#define RING_START_OFFSET 4096
#define RING_END_OFFSET (4096 + 128)
#define RING_DATA_OFFSET 8192

#endif
