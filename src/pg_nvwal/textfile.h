/*-------------------------------------------------------------------------
 *
 * textfile.h
 *	  Read the small text files of a data directory, and of /proc and /sys.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TEXTFILE_H
#define NVWAL_TEXTFILE_H

extern char *textfile_line(const char *path, int number);

#endif
