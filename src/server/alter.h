/*-------------------------------------------------------------------------
 *
 * alter.h
 *	  Keep ALTER SYSTEM from storing what would stop the next start.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ALTER_H
#define NVWAL_ALTER_H

extern bool alter_check(const char *name, const char *value);

#endif
