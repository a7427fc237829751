/*-------------------------------------------------------------------------
 *
 * answer.c
 *	  Read the question of pg_nvwal, and write the answer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "trial/trial.h"
#include "utils/guc.h"

/* One of the TRIAL_ settings, or NULL if it was not given. */
const char *
answer_option(const char *name)
{
	return GetConfigOption(name, true, false);
}

/*
 * Write one record to standard output.  Flush it at once, so that pg_nvwal can read it even if this
 * process then gets stuck and is killed.
 */
void
answer_record(const char *kind, const char *first, const char *second)
{
	printf("%s%c%s%c%s%c", kind, '\0', first ? first : "", '\0', second ? second : "", '\0');
	fflush(stdout);
}

static void
add_subject(void *setting_names)
{
	errcontext(TRIAL_CONTEXT "%s", (const char *) setting_names);
}

/*
 * Give each later message a CONTEXT line that names these settings, so that pg_nvwal can say where
 * they are set.  Spaces separate the names.  NULL turns this off.
 */
void
answer_set_subject(const char *setting_names)
{
	static ErrorContextCallback callback = {.callback = add_subject};

	callback.arg = unconstify(char *, setting_names);
	error_context_stack = setting_names != NULL ? &callback : NULL;
}
