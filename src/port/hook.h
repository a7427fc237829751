/*-------------------------------------------------------------------------
 *
 * hook.h
 *	  The core hook, as the module refers to it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HOOK_H
#define NVWAL_HOOK_H

#if !__has_include("access/xlogprovider.h")
#error \
	"This PostgreSQL lacks the WAL provider hook.  Run 'make postgres', or see 'Your own build' in docs/setup.md."
#endif

#include "access/xlog.h"
#include "access/xlogprovider.h"
#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "port/compat.h"

#if WAL_PROVIDER_API_VERSION != 3
#error \
	"This PostgreSQL has the WAL provider hook of another release of nvwal.  Rebuild it with this release's patches."
#endif

/* Let the library load into a server without the hook, so that it can say so. */
#pragma weak WalProvider
#pragma weak WalProviderApiVersion
#pragma weak RegisterWalProvider
#pragma weak XLogWaitForInsertions
#pragma weak WALReadFromFiles
#pragma weak GetXLogInsertEndRecPtr

#endif
