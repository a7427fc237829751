/*-------------------------------------------------------------------------
 *
 * newring.h
 *	  Make this run's ring, or do without, and let go of it at the end.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_NEWRING_H
#define NVWAL_NEWRING_H

#include "catalog/pg_control.h"

/* Why there is no ring, though one was wanted.  For everyone to see, so with no path. */
extern char newring_failure[128];
extern bool newring_was_stalled;

extern bool newring_device_answers(void);
extern bool newring_directory_is_readable(void);
extern char *newring_directory(void);
extern void newring_create(const char *directory, const ControlFileData *control);
extern bool newring_error_stops_start(const ErrorData *error, bool enabled);
extern void newring_detach(void);

#endif
