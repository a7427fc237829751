/*-------------------------------------------------------------------------
 *
 * output.h
 *	  Print a record, as aligned lines or as one line of JSON.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_OUTPUT_H
#define NVWAL_OUTPUT_H

extern void output_begin(bool json);
extern void output_text(const char *key, const char *value);
extern void output_number(const char *key, uint64 value);
extern void output_decimal(const char *key, double value);
extern void output_flag(const char *key, bool value);
extern void output_settings(const char *key, const char *const *pairs);
extern void output_end(void);
extern void output_paragraphs(const char *text);

#endif
