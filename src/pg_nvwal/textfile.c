/*-------------------------------------------------------------------------
 *
 * textfile.c
 *	  Read the small text files of a data directory, and of /proc and /sys.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/string.h"
#include "pg_nvwal/pg_nvwal.h"

/* Return a line of a file, counting from 1, or NULL if there is no such file or line. */
char *
textfile_line(const char *path, int number)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;

	while (file != NULL && number-- > 0 && (line = pg_get_line(file, NULL)) != NULL)
		pg_strip_crlf(line);
	if (file != NULL)
		fclose(file);
	return line;
}
