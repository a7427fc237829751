/*-------------------------------------------------------------------------
 *
 * apply_or_discard.h
 *	  Carry out what was decided about a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_APPLY_OR_DISCARD_H
#define NVWAL_APPLY_OR_DISCARD_H

#include "recovery/evidence.h"

extern void binding_preview_discard(const Binding *binding);
extern void binding_settle(Binding *binding);

#endif
