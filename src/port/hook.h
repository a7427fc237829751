/*-------------------------------------------------------------------------
 *
 * hook.h
 *	  The core hook, as the module refers to it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HOOK_H
#define NVWAL_HOOK_H

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "port/compat.h"

/* From patches/.  If the server's headers have the hook, xlog.h has included their copy. */
#include "xlogprovider.h"

#if WAL_PROVIDER_API_VERSION != 3
#error \
	"This PostgreSQL has the WAL provider hook of another release of nvwal.  Rebuild it with this release's patches."
#endif

/* The hook adds this to xact.h. */
#ifndef XACT_FLAGS_LOCKEDROW
#define XACT_FLAGS_LOCKEDROW (1U << 4)
#endif

/* The same library loads into a server without the hook, where these are null. */
#pragma weak WalProvider
#pragma weak WalProviderApiVersion
#pragma weak RegisterWalProvider
#pragma weak XLogUseProvidedBuffers
#pragma weak XLogWaitForInsertions
#pragma weak WALReadFromFiles

/* Weak too, so that an old minor release that lacks it gets our error, not the loader's. */
#pragma weak GetXLogInsertEndRecPtr

#endif
