/*-------------------------------------------------------------------------
 *
 * elog.c
 *	  Enough of the server's error reporting to run the shared code outside it.
 *
 * pg_nvwal links the same object files as the module does, so that the two cannot disagree.  That
 * shared code reports through ereport(), which ends up here.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/options.h"
#include "port/compat.h"

#define MESSAGE_SIZE ((size_t) 4 * MAXPGPATH)

char last_message[MESSAGE_SIZE];
char last_detail[MESSAGE_SIZE];
char last_hint[MESSAGE_SIZE];

static int level;
static int saved_errno;

#define DEFINE_PART(function, buffer) \
	int function(const char *fmt, ...) \
	{ \
		va_list args; \
		errno = saved_errno; \
		va_start(args, fmt); \
		vsnprintf(buffer, MESSAGE_SIZE, fmt, args); \
		va_end(args); \
		return 0; \
	}

DEFINE_PART(errmsg, last_message)
DEFINE_PART(errmsg_internal, last_message)
DEFINE_PART(errdetail, last_detail)
DEFINE_PART(errdetail_internal, last_detail)
DEFINE_PART(errhint, last_hint)

int
errmsg_plural(const char *singular, const char *plural, unsigned long n, ...)
{
	va_list args;

	va_start(args, n);
	vsnprintf(last_message, MESSAGE_SIZE, n == 1 ? singular : plural, args);
	va_end(args);
	return 0;
}

bool
errstart(int elevel, const char *domain)
{
	saved_errno = errno;
	level = elevel;
	last_message[0] = last_detail[0] = last_hint[0] = '\0';
	return true;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return errstart(elevel, domain);
}

int
errcode(int sqlerrcode)
{
	return 0;
}

int
errcode_for_file_access(void)
{
	return 0;
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	if (level < LOG)
		return;
	fflush(stdout);
	fprintf(stderr, "pg_nvwal: %s%s\n",
			level >= ERROR	 ? "error: " :
			level == WARNING ? "warning: " :
							   "",
			last_message);
	if (last_detail[0] != '\0')
		fprintf(stderr, "pg_nvwal: detail: %s\n", last_detail);
	if (last_hint[0] != '\0')
		fprintf(stderr, "pg_nvwal: hint: %s\n", last_hint);
	if (level >= ERROR)
		exit(EXIT_ERROR);
}

void
ExceptionalCondition(ASSERTION_PARAMETERS)
{
	fprintf(stderr, "pg_nvwal: assertion \"%s\" failed at %s:%d\n", conditionName, fileName,
			lineNumber);
	abort();
}
