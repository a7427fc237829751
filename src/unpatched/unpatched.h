/*-------------------------------------------------------------------------
 *
 * unpatched.h
 *	  A server without the core hook.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_UNPATCHED_H
#define NVWAL_UNPATCHED_H

#include "port/server.h"

extern const Server unpatched_server;

#endif
