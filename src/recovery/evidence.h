/*-------------------------------------------------------------------------
 *
 * evidence.h
 *	  Find out what a stopped cluster owes to a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_EVIDENCE_H
#define NVWAL_EVIDENCE_H

#include "recovery/binding.h"

extern void binding_examine(Binding *binding, const Cluster *cluster);
extern bool binding_restores_to_end(const Binding *binding);
extern void binding_close(Binding *binding);

#endif
