/*-------------------------------------------------------------------------
 *
 * sources.c
 *	  Find where a setting is set, with the server's own parser.
 *
 * The module does the parsing, in a server that has no other configuration: see
 * src/trial/parse.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <ctype.h>

#include "pg_nvwal/pg_nvwal.h"

typedef struct SettingSource
{
	const char *name;
	const char *value;
	const char *place; /* such as: in file "..." line 3 */
	struct SettingSource *next;
} SettingSource;

/* For each setting, the source that takes effect. */
static SettingSource *sources;

/*
 * The messages that the server logged when it tested each value in the files.  The context of each
 * names the setting.
 */
static const Message *value_errors;

static bool
ask_module(const Options *options, const char *question, ScratchRun *run)
{
	const char *const arguments[] = {"-D", options->data_directory, NULL};
	const char *const settings[] = {"config_file=" DEVNULL,
									"shared_preload_libraries=$libdir/nvwal", question, NULL};

	return scratch_run(options, arguments, settings, SCRATCH_NO_CONFIGURATION, run) &&
		   run->status == 0;
}

/* A later source overrides an earlier one. */
static void
add_source(const char *name, const char *value, const char *place)
{
	SettingSource **link = &sources;

	while (*link != NULL && pg_strcasecmp((*link)->name, name) != 0)
		link = &(*link)->next;
	if (*link == NULL)
		*link = palloc0(sizeof(SettingSource));
	**link = (SettingSource){name, value, place, (*link)->next};
}

/* The setting that a one-letter option of the server stands for, or NULL. */
static const char *
setting_of_option(const char *argument)
{
	static const char *const options[][2] = {{"-B", "shared_buffers"},
											 {"-F", "fsync"},
											 {"-h", "listen_addresses"},
											 {"-k", "unix_socket_directories"},
											 {"-l", "ssl"},
											 {"-N", "max_connections"},
											 {"-p", "port"},
											 {"-S", "work_mem"}};

	for (size_t i = 0; i < lengthof(options); i++)
		if (strncmp(argument, options[i][0], 2) == 0)
			return options[i][1];
	return NULL;
}

/*
 * Add the settings on the last start's command line.  "name=value" is either an argument of its
 * own, or follows "-c" or "--" in the same argument.  The name may have dashes for underscores.
 */
static void
add_command_line(const Options *options)
{
	const char *place =
		psprintf("on the command line of the last start, which is in file \"%s/postmaster.opts\"",
				 options->data_directory);

	for (const char *const *argument = config_arguments(); *argument != NULL; argument++)
	{
		char *value = pstrdup(*argument + ((*argument)[0] == '-' && (*argument)[1] ? 2 : 0));
		char *name = strsep(&value, "=");

		for (char *dash; (dash = strchr(name, '-')) != NULL;)
			*dash = '_';
		if (setting_of_option(*argument) != NULL)
			add_source(setting_of_option(*argument), "", place);
		else if (value != NULL)
			add_source(name, value, place);
	}
}

static void
load_sources(const Options *options)
{
	static bool is_loaded;
	ScratchRun run = {0};

	if (is_loaded || config_file() == NULL)
		return;
	is_loaded = true;

	/*
	 * Each RECORD_SETTING, with a name and a value, is followed by a record with its file and line.
	 * Even a run that fails on some value has listed them all.
	 */
	(void) ask_module(options, psprintf(TRIAL_PARSE_FILE "=%s", config_file()), &run);
	for (const Record *record = run.records; record != NULL; record = record->next)
		if (strcmp(record->kind, RECORD_SETTING) == 0 && record->next != NULL)
			add_source(record->first, record->second,
					   psprintf("in file \"%s\" line %s", record->next->first,
								record->next->second));
	value_errors = run.messages;
	add_command_line(options);
}

static bool
is_name_character(char c)
{
	return isalnum((unsigned char) c) || c == '_';
}

/*
 * Does the text contain this setting's name as a whole word?  If the text is prose, a name with no
 * underscore or dot, such as "port", could be an ordinary word.  It then counts only in quotes.
 */
static bool
mentions(const char *text, const char *name, bool is_prose)
{
	if (is_prose && strpbrk(name, "_.") == NULL)
		name = psprintf("\"%s\"", name);
	for (const char *at = text; (at = strcasestr(at, name)) != NULL; at++)
		if ((at == text || !(is_name_character(at[-1]) || at[-1] == '.')) &&
			!is_name_character(at[strlen(name)]))
			return true;
	return false;
}

static void
append_sentence(StringInfo text, const SettingSource *source)
{
	const char *sentence = psprintf("\"%s\" is set %s.", source->name, source->place);

	if (strstr(text->data, sentence) == NULL)
		appendStringInfo(text, "%s%s", text->len > 0 ? "  " : "", sentence);
}

static void
append_mentioned(StringInfo text, const char *haystack, bool is_prose)
{
	for (const SettingSource *source = sources; source != NULL; source = source->next)
		if (mentions(haystack, source->name, is_prose))
			append_sentence(text, source);
}

static void
append_named_in_context(StringInfo text, const Message *message)
{
	if (strncmp(message->context, TRIAL_CONTEXT, strlen(TRIAL_CONTEXT)) == 0)
		append_mentioned(text, message->context + strlen(TRIAL_CONTEXT), false);
}

/* A sentence for each of these settings that is set, saying where.  Spaces separate the names. */
char *
sources_of_settings(const Options *options, const char *names)
{
	StringInfoData text;

	load_sources(options);
	initStringInfo(&text);
	append_mentioned(&text, names, false);
	return text.data;
}

/* The same for the settings that a message is about, the likeliest first. */
char *
sources_of_message(const Options *options, const Message *message)
{
	StringInfoData text;

	load_sources(options);
	initStringInfo(&text);

	/*
	 * If the message already gives a file and line, add nothing.  For a setting that is set twice,
	 * we might name a different line and so contradict it.
	 */
	if (strstr(message->text, "\" line ") != NULL)
		return text.data;
	append_mentioned(&text, message->text, true);
	append_named_in_context(&text, message);
	for (const Message *error = value_errors; error != NULL; error = error->next)
		if (strcmp(error->text, message->text) == 0)
			append_named_in_context(&text, error);
	append_mentioned(&text, message->detail, true);
	append_mentioned(&text, message->hint, true);
	if (text.len > 0)
		return text.data;

	/*
	 * No setting was named.  When core cannot load a file, such as a certificate or a library, it
	 * names only the file.  So look for a setting with that value, or else guess from the wording.
	 */
	for (const SettingSource *source = sources; source != NULL; source = source->next)
		if (strstr(message->text, psprintf("file \"%s\"", source->value)) != NULL)
			append_sentence(&text, source);
	if (text.len == 0 && strstr(message->text, "certificate") != NULL)
		append_mentioned(&text, "ssl", false);
	if (text.len == 0 && (strstr(message->text, "could not access file") != NULL ||
						  strstr(message->text, " library \"") != NULL))
		append_mentioned(&text, "shared_preload_libraries", false);
	return text.data;
}

/*
 * Split a list of libraries with the server's own parser.  run->records gets a RECORD_LIBRARY for
 * each name, or else a RECORD_BAD_LIST.  Returns false on failure.
 */
bool
sources_split_list(const Options *options, const char *list, ScratchRun *run)
{
	return ask_module(options, psprintf(TRIAL_SPLIT_LIST "=%s", list), run);
}
