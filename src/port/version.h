/*-------------------------------------------------------------------------
 *
 * version.h
 *	  nvwal's version, which is that of nvwal.control.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_VERSION_H
#define NVWAL_VERSION_H

#define NVWAL_VERSION "1.3"

#endif
