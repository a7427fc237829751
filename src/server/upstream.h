/*-------------------------------------------------------------------------
 *
 * upstream.h
 *	  Look at the server that the walreceiver is about to stream from.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_UPSTREAM_H
#define NVWAL_UPSTREAM_H

#include "replication/walreceiver.h"

extern void upstream_identified(const char *lsn, const char *in_hot_standby);
extern void upstream_connected(WalReceiverConn *conn, TimeLineID timeline);

#endif
