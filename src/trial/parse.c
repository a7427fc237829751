/*-------------------------------------------------------------------------
 *
 * parse.c
 *	  Lend the server's parsers to pg_nvwal.
 *
 * The server runs with an empty configuration for this, so it works on files that would stop a
 * start, or that do not preload nvwal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "trial/trial.h"
#include "utils/guc.h"
#include "utils/varlena.h"

/*
 * List every setting with its file and line, in the order in which the server reads them.
 *
 * Core reports a bad value without its line, and sometimes without the setting's name.  So test
 * each value too.  That logs the same message as a start would, but with the setting's name in its
 * context.  pg_nvwal matches the two by their text.
 */
void
parse_configuration(const char *config_file, const char *data_directory)
{
	const char *auto_file = psprintf("%s/%s", data_directory, PG_AUTOCONF_FILENAME);
	ConfigVariable *head = NULL;
	ConfigVariable *tail = NULL;

	(void) ParseConfigFile(config_file, true, NULL, 0, 0, DEBUG5, &head, &tail);
	(void) ParseConfigFile(auto_file, false, NULL, 0, 0, DEBUG5, &head, &tail);
	for (const ConfigVariable *item = head; item != NULL; item = item->next)
		if (item->name != NULL)
		{
			answer_record(RECORD_SETTING, item->name, item->value);
			answer_record(RECORD_SOURCE, item->filename, psprintf("%d", item->sourceline));
		}

	for (const ConfigVariable *item = head; item != NULL; item = item->next)
		if (item->name != NULL)
		{
			answer_set_subject(item->name);
			(void) set_config_option_ext(item->name, item->value, PGC_POSTMASTER, PGC_S_FILE,
										 BOOTSTRAP_SUPERUSERID, GUC_ACTION_SET, false, LOG, false);
		}
	answer_set_subject(NULL);
}

/* Split a list as the server does when it preloads libraries. */
void
parse_library_list(const char *list)
{
	List *names;
	ListCell *cell;

	if (!SplitDirectoriesString(pstrdup(list), ',', &names))
	{
		answer_record(RECORD_BAD_LIST, NULL, NULL);
		return;
	}
	foreach(cell, names)
		answer_record(RECORD_LIBRARY, lfirst(cell), NULL);
}
