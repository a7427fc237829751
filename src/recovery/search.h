/*-------------------------------------------------------------------------
 *
 * search.h
 *	  Find the ring in question, and see how it fits.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SEARCH_H
#define NVWAL_SEARCH_H

#include "recovery/binding.h"

extern void search_ring(Binding *binding, bool is_restore);
extern void search_tails(Binding *binding);

#endif
