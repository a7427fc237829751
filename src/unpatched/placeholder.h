/*-------------------------------------------------------------------------
 *
 * placeholder.h
 *	  Keep a transaction invisible after core has ended it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PLACEHOLDER_H
#define NVWAL_PLACEHOLDER_H

extern void placeholder_share(bool has_ring);
extern int placeholder_count(void);
extern bool placeholder_claim(void);
extern void placeholder_show_transaction(void);
extern void placeholder_release(void);
extern void placeholder_wait_for_current(void);

#endif
