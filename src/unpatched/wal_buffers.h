/*-------------------------------------------------------------------------
 *
 * wal_buffers.h
 *	  Find core's WAL buffers, and read them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WAL_BUFFERS_H
#define NVWAL_WAL_BUFFERS_H

#include "access/xlogdefs.h"

typedef enum BufferProof
{
	PROOF_PENDING,
	PROOF_PASSED,
	PROOF_FAILED,
} BufferProof;

extern void wal_buffers_locate(void);
extern BufferProof wal_buffers_prove(void);
extern XLogRecPtr wal_buffers_await(XLogRecPtr upto);
extern bool wal_buffers_read_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline);

#endif
