/*-------------------------------------------------------------------------
 *
 * output.c
 *	  Print a record, as aligned lines or as one line of JSON.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "pg_nvwal/pg_nvwal.h"

static bool as_json;
static int fields;

void
output_begin(bool json)
{
	as_json = json;
	fields = 0;
}

static void
print_key(const char *key)
{
	if (as_json)
		printf("%s\"%s\": ", fields++ ? ", " : "{", key);
	else
		printf("%s:%*s", key, 17 - (int) strlen(key), "");
}

/* A path can hold any byte, but JSON only UTF-8. */
static void
print_json_string(const char *text)
{
	putchar('"');
	while (*text != '\0')
	{
		int length = pg_encoding_verifymbchar(PG_UTF8, text, (int) strlen(text));

		if (length < 0)
			printf("\\ufffd");
		else if (*text == '"' || *text == '\\')
			printf("\\%c", *text);
		else if ((unsigned char) *text < ' ')
			printf("\\u%04x", *text);
		else
			printf("%.*s", length, text);
		text += Max(length, 1);
	}
	putchar('"');
}

/* A NULL or empty value is null in JSON, and left out otherwise. */
void
output_text(const char *key, const char *value)
{
	bool present = value != NULL && value[0] != '\0';

	if (present || as_json)
		print_key(key);
	if (present && as_json)
		print_json_string(value);
	else if (present)
		printf("%s\n", value);
	else if (as_json)
		printf("null");
}

void
output_number(const char *key, uint64 value)
{
	print_key(key);
	printf(UINT64_FORMAT "%s", value, as_json ? "" : "\n");
}

void
output_decimal(const char *key, double value)
{
	print_key(key);
	printf("%.2f%s", value, as_json ? "" : "\n");
}

void
output_flag(const char *key, bool value)
{
	print_key(key);
	printf("%s", as_json ? (value ? "true" : "false") : (value ? "yes\n" : "no\n"));
}

/* Names and values in turn, up to a NULL: a JSON object, or lines for postgresql.conf. */
void
output_settings(const char *key, const char *const *pairs)
{
	if (as_json)
		print_key(key);
	for (const char *const *pair = pairs; *pair != NULL; pair += 2)
		if (as_json)
		{
			printf("%s\"%s\": ", pair == pairs ? "{" : ", ", pair[0]);
			print_json_string(pair[1]);
		}
		else
			printf("    %s = '%s'\n", pair[0], escape_single_quotes_ascii(pair[1]));
	if (as_json)
		printf(*pairs ? "}" : "{}");
}

void
output_end(void)
{
	if (as_json)
		printf("}\n");
}

/* Print each line of a text with an empty line after it. */
void
output_paragraphs(const char *text)
{
	for (; *text != '\0'; text++)
		printf("%c%s", *text, *text == '\n' ? "\n" : "");
}
