/*-------------------------------------------------------------------------
 *
 * syncrep.h
 *	  What the synchronous standbys have, for a ring that counts on them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SYNCREP_H
#define NVWAL_SYNCREP_H

#include "access/xlogdefs.h"

extern bool syncrep_is_expected(void);
extern bool syncrep_has_only_subscribers(void);
extern bool syncrep_is_streaming(void);
extern bool syncrep_has(XLogRecPtr upto);
extern void syncrep_wait_for_flush(bool for_flush);

#endif
