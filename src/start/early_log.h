/*-------------------------------------------------------------------------
 *
 * early_log.h
 *	  Get the messages of a start into the collected log.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_EARLY_LOG_H
#define NVWAL_EARLY_LOG_H

extern void earlylog_record(bool on);

#endif
