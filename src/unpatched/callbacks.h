/*-------------------------------------------------------------------------
 *
 * callbacks.h
 *	  Take a commit between two transaction callbacks.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CALLBACKS_H
#define NVWAL_CALLBACKS_H

extern bool callbacks_install(bool wants_ring);

#endif
