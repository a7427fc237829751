/*-------------------------------------------------------------------------
 *
 * earlylog.h
 *	  Get the messages of a start into the collected log.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_EARLYLOG_H
#define NVWAL_EARLYLOG_H

extern void earlylog_record(bool on);

#endif
