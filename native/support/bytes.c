/* Appends numbers, escaped text and JSON values to a buffer of bytes. */

#include "support/bytes.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "support/text.h"

void pz_add_decimal(struct pz_bytes *bytes, uint64_t number)
{
    enum { MAX_DIGITS = 20 };
    char digits[2 * MAX_DIGITS] = "";
    char *first = digits + MAX_DIGITS;
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    /* A copy of fixed size needs no call to memcpy(), so copy too much and take the excess back. */
    pz_add_bytes(bytes, first, MAX_DIGITS);
    if (!bytes->failed)
        bytes->held.count -= (size_t)(first - digits);
}

void pz_add_format(struct pz_bytes *bytes, const char *format, ...)
{
    locale_t before = pz_use_c_locale();
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *to = pz_vector_extend(&bytes->held, 1, size + 1);
    if (to) {
        va_start(arguments, format);
        vsnprintf(to, size + 1, format, arguments);
        va_end(arguments);
        bytes->held.count--; /* This takes the NUL back. */
    } else {
        bytes->failed = true;
    }
    pz_restore_locale(before);
}

/* The length that a first byte announces, or 0 if no multibyte character starts with it. */
static size_t announced_length(unsigned char first_byte)
{
    if (first_byte < 0xc2)
        return 0;
    if (first_byte < 0xe0)
        return 2;
    if (first_byte < 0xf0)
        return 3;
    return first_byte < 0xf5 ? 4 : 0;
}

/* The length of the multibyte UTF-8 character that starts here, or 0 if there is no valid one in
 * the `room` bytes that are left. The ranges are those of table 3-7 of the Unicode standard. */
static size_t multibyte_length(const unsigned char *at, size_t room)
{
    size_t length = announced_length(*at);
    unsigned low = 0x80, high = 0xbf;
    /* After these four first bytes, the second byte has a narrower range. */
    if (*at == 0xe0)
        low = 0xa0;
    else if (*at == 0xf0)
        low = 0x90;
    else if (*at == 0xed)
        high = 0x9f;
    else if (*at == 0xf4)
        high = 0x8f;
    for (size_t next = 1; next < length; next++) {
        if (next == room || at[next] < low || at[next] > high)
            return 0;
        low = 0x80;
        high = 0xbf;
    }
    return length;
}

/* Whether this byte is ASCII and needs no escape. Some versions of Perfetto show JSON's escapes as
 * they stand, so there are as few as can be. The slash of `</` has one, which makes the text safe
 * inside an HTML script. */
PZ_INLINE bool is_plain(const unsigned char *at, const unsigned char *first, bool json)
{
    if (!json)
        return *at && *at < 0x80;
    return *at >= ' ' && *at < 0x80 && *at != '"' && *at != '\\' &&
           (*at != '/' || at == first || at[-1] != '<');
}

static void add_escape(struct pz_bytes *bytes, unsigned char byte, bool json)
{
    static const char letters[] = "btn fr"; /* for \b to \r; JSON has none for \v */
    char escape[8];
    int length;
    if (!json)
        length = sprintf(escape, "\\x%02x", byte);
    else if (byte >= '\b' && byte <= '\r' && byte != '\v')
        length = sprintf(escape, "\\%c", letters[byte - '\b']);
    else if (byte < ' ')
        length = sprintf(escape, "\\u%04x", byte);
    else if (byte < 0x80)
        length = sprintf(escape, "\\%c", byte);
    else
        length = sprintf(escape, "\\\\x%02x", byte);
    pz_add_bytes(bytes, escape, (size_t)length);
}

/* Copies each run of characters that need no escape at once, and escapes the byte that ends it. */
PZ_INLINE void add_text(struct pz_bytes *bytes, const char *text, size_t size, bool json)
{
    const unsigned char *first = (const unsigned char *)text;
    const unsigned char *end = size ? first + size : first; /* an empty text may be NULL */
    const unsigned char *at = first;
    while (at < end) {
        const unsigned char *run = at;
        while (at < end) {
            size_t length =
                is_plain(at, first, json) ? 1 : multibyte_length(at, (size_t)(end - at));
            if (!length)
                break;
            at += length;
        }
        pz_add_bytes(bytes, run, (size_t)(at - run));
        if (at < end)
            add_escape(bytes, *at++, json);
    }
}

void pz_add_utf8(struct pz_bytes *bytes, const char *text, size_t size)
{
    add_text(bytes, text, size, false);
}

void pz_add_json(struct pz_bytes *bytes, const char *text, size_t size)
{
    add_text(bytes, text, size, true);
}

static bool is_printable(uint32_t character)
{
    /* These are the controls, the odd spaces, and the marks that hide or reorder text. */
    static const struct {
        uint32_t first, last;
    } hidden[] = {{0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},     {0x61c, 0x61c},
                  {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f}, {0xfeff, 0xfeff}};
    for (size_t at = 0; at < pz_length(hidden); at++)
        if (character >= hidden[at].first && character <= hidden[at].last)
            return false;
    return true;
}

static uint32_t decode_character(const unsigned char *at, size_t length)
{
    uint32_t character = length == 1 ? *at : *at & 0x7fU >> length;
    for (size_t next = 1; next < length; next++)
        character = character << 6 | (at[next] & 0x3f);
    return character;
}

void pz_add_printable(struct pz_bytes *bytes, const char *text)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + strlen(text);
    while (at < end) {
        size_t length = *at < 0x80 ? 1 : multibyte_length(at, (size_t)(end - at));
        uint32_t character = length ? decode_character(at, length) : *at;
        if (length && is_printable(character))
            pz_add_bytes(bytes, at, length);
        else if (*at == '\t' || *at == '\n' || *at == '\r')
            add_escape(bytes, *at, true);
        else
            pz_add_format(bytes, character > 0xff ? "\\u%04x" : "\\x%02x", character);
        at += pz_max(length, 1);
    }
}

/* Writes 15 digits if they read back as the same number, and otherwise 17. A whole number gets
 * ".0", so that it still reads as a float. */
static void add_float(struct pz_bytes *out, uint64_t bits)
{
    char text[40];
    double number;
    memcpy(&number, &bits, sizeof number);
    int size = sprintf(text, isfinite(number) ? "%.15g" : "\"%g\"", number);
    if (isfinite(number) && strtod(text, NULL) != number)
        size = sprintf(text, "%.17g", number);
    char *decimal_comma = strchr(text, ','); /* Some locales write one. */
    if (decimal_comma)
        *decimal_comma = '.';
    pz_add_bytes(out, text, (size_t)size);
    if (!strpbrk(text, ".e\""))
        pz_add_literal(out, ".0");
}

void pz_add_json_value(struct pz_bytes *out, enum pz_value_type type, uint64_t bits,
                       const char *text)
{
    if (type == PZ_NONE) {
        pz_add_literal(out, "null");
    } else if (type == PZ_TEXT) {
        pz_add_literal(out, "\"");
        pz_add_json(out, text, bits);
        pz_add_literal(out, "\"");
    } else if (type == PZ_FLOAT) {
        add_float(out, bits);
    } else if (type == PZ_BOOL) {
        if (bits)
            pz_add_literal(out, "true");
        else
            pz_add_literal(out, "false");
    } else if (type == PZ_INT && bits > INT64_MAX) {
        pz_add_literal(out, "-");
        pz_add_decimal(out, -bits);
    } else {
        pz_add_decimal(out, bits);
    }
}
