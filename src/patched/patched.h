/*-------------------------------------------------------------------------
 *
 * patched.h
 *	  A server that has the core hook.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PATCHED_H
#define NVWAL_PATCHED_H

#include "port/server.h"

extern const Server patched_server;

extern bool patched_has_hook(void);

#endif
