/*-------------------------------------------------------------------------
 *
 * hba.h
 *	  Find what pg_hba.conf needs that this build lacks.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HBA_H
#define NVWAL_HBA_H

typedef void (*HbaReport)(const char *feature, const char *path, int line);

extern bool hba_check(const char *path, HbaReport report);

#endif
