#include "support/bytes.h"

#include <math.h>
#include <stdio.h>

void pz_add_decimal(struct pz_bytes *bytes, uint64_t number)
{
    enum { MOST_DIGITS = 20 };
    char digits[2 * MOST_DIGITS] = "", *first = digits + MOST_DIGITS;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    pz_add_bytes(bytes, first, MOST_DIGITS); /* a copy of fixed size needs no call */
    if (!bytes->failed)
        bytes->held.count -= (size_t)(first - digits);
}

/* The length of the character that starts here, or 0. Unicode's table 3-7 has the ranges. */
static size_t valid_length(const unsigned char *at, size_t room)
{
    size_t length = *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
    unsigned low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    unsigned high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    for (size_t next = 1; next < length; next++, low = 0x80, high = 0xbf)
        if (next == room || at[next] < low || at[next] > high)
            return 0;
    return length;
}

/* Some versions of Perfetto show JSON's escapes as they stand, so there are as few as can be. The
 * slash of `</` has one, which makes the text safe inside an HTML script. */
PZ_INLINE bool is_plain(const unsigned char *at, const unsigned char *first, bool json)
{
    if (!json)
        return *at && *at < 0x80;
    return *at >= ' ' && *at < 0x80 && *at != '"' && *at != '\\' &&
           (*at != '/' || at == first || at[-1] != '<');
}

static void add_escape(struct pz_bytes *bytes, unsigned char byte, bool json)
{
    char escape[8];
    bool has_letter = byte >= '\b' && byte <= '\r' && byte != '\v';
    int length = !json         ? sprintf(escape, "\\x%02x", byte)
                 : has_letter  ? sprintf(escape, "\\%c", "btn fr"[byte - '\b'])
                 : byte < ' '  ? sprintf(escape, "\\u%04x", byte)
                 : byte < 0x80 ? sprintf(escape, "\\%c", byte)
                               : sprintf(escape, "\\\\x%02x", byte);
    pz_add_bytes(bytes, escape, (size_t)length);
}

PZ_INLINE void add_text(struct pz_bytes *bytes, const char *text, size_t size, bool json)
{
    const unsigned char *first = (const unsigned char *)text, *at = first,
                        *end = size ? at + size : at;
    while (at < end) {
        const unsigned char *from = at;
        for (size_t length;
             at < end &&
             (length = is_plain(at, first, json) ? 1 : valid_length(at, (size_t)(end - at)));)
            at += length;
        pz_add_bytes(bytes, from, (size_t)(at - from));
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

static void add_float(struct pz_bytes *out, uint64_t bits)
{
    char text[40];
    double number;
    memcpy(&number, &bits, sizeof number);
    int size = sprintf(text, isfinite(number) ? "%.15g" : "\"%g\"", number);
    if (isfinite(number) && strtod(text, NULL) != number)
        size = sprintf(text, "%.17g", number);
    if (strchr(text, ',')) /* in some locales */
        *strchr(text, ',') = '.';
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
        pz_add_bytes(out, bits ? "true" : "false", bits ? 4 : 5);
    } else if (type == PZ_INT && bits > INT64_MAX) {
        pz_add_literal(out, "-");
        pz_add_decimal(out, -bits);
    } else {
        pz_add_decimal(out, bits);
    }
}
