/*-------------------------------------------------------------------------
 *
 * hba.c
 *	  Find what pg_hba.conf needs that this build lacks.
 *
 * The server reads that file only as it starts, so this finds just its methods.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <glob.h>

#include "common/string.h"
#include "lib/stringinfo.h"
#include "pg_nvwal/hba.h"
#include "port/fileops.h"

#define MAX_FIELDS 6
#define MAX_DEPTH 10

/* The kinds of connection and the methods that this build cannot serve. */
static const char *const lacking[] = {
#ifndef USE_OPENSSL
	"hostssl",	  "cert",
#endif
#ifndef ENABLE_GSS
	"hostgssenc", "gss",
#endif
#ifndef USE_LDAP
	"ldap",
#endif
#ifndef USE_PAM
	"pam",
#endif
	"bsd",		  "sspi",
};

static bool check_file(const char *path, HbaReport report, int depth);

/* Split in place, less quotes and the comment.  A list with commas is one field. */
static int
split(char *line, char **fields)
{
	char *out = line;
	bool quoted = false;
	int count = 0;

	for (bool between = true; *line != '\0' && (quoted || *line != '#'); line++)
		if (!quoted && isspace((unsigned char) *line))
		{
			if (!between && (out == fields[count - 1] || out[-1] != ','))
			{
				*out++ = '\0';
				between = true;
			}
		}
		else if (between && count == MAX_FIELDS)
			break;
		else
		{
			if (between)
				fields[count++] = out;
			between = false;
			if (*line == '"')
				quoted = !quoted;
			else
				*out++ = *line;
		}
	*out = '\0';
	return count;
}

static bool
check_included(const char *path, char **fields, HbaReport report, int depth)
{
	char parent[MAXPGPATH];
	char *target;
	glob_t files;
	bool readable = true;

	path_parent(path, parent);
	target = is_absolute_path(fields[1]) ? fields[1] : psprintf("%s/%s", parent, fields[1]);
	if (strcmp(fields[0], "include_dir") != 0)
		return check_file(target, report, depth + 1) || strcmp(fields[0], "include_if_exists") == 0;
	if (glob(psprintf("%s/*.conf", target), 0, NULL, &files) == 0)
		for (size_t i = 0; i < files.gl_pathc; i++)
			readable &= check_file(files.gl_pathv[i], report, depth + 1);
	return readable;
}

/* A mask after the address has a dot or a colon, and no method does. */
static const char *
method_of(char **fields, int count)
{
	int place = strcmp(fields[0], "local") == 0 ? 3 : count > 4 && strpbrk(fields[4], ".:") ? 5 : 4;

	return place < count ? fields[place] : "";
}

static bool
check_file(const char *path, HbaReport report, int depth)
{
	FILE *file = depth < MAX_DEPTH ? fopen(path, "re") : NULL;
	bool readable = file != NULL;
	StringInfoData line;

	initStringInfo(&line);
	for (int number = 1; file != NULL && pg_get_line_append(file, &line, NULL); number++)
	{
		char *fields[MAX_FIELDS];
		int count;

		line.len = pg_strip_crlf(line.data);
		if (line.len > 0 && line.data[line.len - 1] == '\\')
		{
			line.data[--line.len] = '\0';
			continue;
		}
		count = split(line.data, fields);
		if (count == 2 && strncmp(fields[0], "include", 7) == 0)
			readable &= check_included(path, fields, report, depth);
		for (size_t i = 0; count > 2 && i < lengthof(lacking); i++)
			if (strcmp(fields[0], lacking[i]) == 0 ||
				strcmp(method_of(fields, count), lacking[i]) == 0)
				report(lacking[i], path, number);
		resetStringInfo(&line);
	}
	if (file != NULL)
		fclose(file);
	return readable;
}

/* Returns false if a file could not be read. */
bool
hba_check(const char *path, HbaReport report)
{
	return check_file(path, report, 0);
}
