/*-------------------------------------------------------------------------
 *
 * elog.h
 *	  Enough of the server's error reporting to run the shared code outside it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ELOG_H
#define NVWAL_ELOG_H

/* The text of the last message, which DEBUG1 keeps without printing. */
extern char last_message[];
extern char last_detail[];
extern char last_hint[];

#endif
