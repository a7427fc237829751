/*-------------------------------------------------------------------------
 *
 * directory.h
 *	  Check the ring directory, and see what earlier runs left in it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DIRECTORY_H
#define NVWAL_DIRECTORY_H

extern char *directory_check(void);

#endif
