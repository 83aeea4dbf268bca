/* Short texts in arrays of fixed size, which cut off what does not fit. */
#ifndef PZ_SUPPORT_TEXT_H
#define PZ_SUPPORT_TEXT_H

#include <locale.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "support/compiler.h"

/* Appends to the string in an array of `size` bytes. */
void pz_append(char *text, size_t size, const char *format, ...) PZ_PRINTF(3);

#define pz_add_text(array, ...) pz_append(array, sizeof(array), __VA_ARGS__)
#define pz_set_text(array, ...) ((array)[0] = '\0', pz_add_text(array, __VA_ARGS__))

/* Reads the start of a file, without its final newline. Returns false, with errno set, if the file
 * cannot be read. */
bool pz_read_text(char *text, size_t size, const char *path_format, ...) PZ_PRINTF(3);

/* Parses the whole text as a number, in decimal or after 0x in hexadecimal. Returns false if it is
 * not one. */
bool pz_parse_number(const char *text, uint64_t *number);

/* The same for a finite number that may have a sign, a fraction and an exponent. */
bool pz_parse_real(const char *text, double *number);

/* Between these two the calling thread has the C locale, whatever the program has chosen. */
locale_t pz_use_c_locale(void);
void pz_restore_locale(locale_t before);

/* Returns what follows `prefix`, ignoring letter case, or NULL if the text does not start so. */
const char *pz_skip_prefix(const char *text, const char *prefix);

/* Writes a character of a Python string, and returns the new end. */
enum { PZ_MAX_UTF8_BYTES = 4 };
char *pz_append_utf8(char *end, uint32_t character);

#endif
