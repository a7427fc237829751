/*-------------------------------------------------------------------------
 *
 * refusal.h
 *	  Say why a cluster cannot start, and what the ways out are.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REFUSAL_H
#define NVWAL_REFUSAL_H

#include "recovery/evidence.h"

extern void binding_refuse(const Binding *binding, int elevel);

#endif
