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

/* Flush at once, because pg_nvwal also reads the answer of a process that is stuck. */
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

/* Mark the messages from now on as being about these settings.  NULL ends that. */
void
answer_set_subject(const char *setting_names)
{
	static ErrorContextCallback callback = {.callback = add_subject};

	callback.arg = unconstify(char *, setting_names);
	error_context_stack = setting_names != NULL ? &callback : NULL;
}
