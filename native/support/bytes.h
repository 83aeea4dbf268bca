/* A growing buffer of bytes, with functions that append text and JSON to it. Start from {0}.
 * Running out of memory sets `failed`, which the caller checks once, when it has finished. */
#ifndef PZ_BYTES_H
#define PZ_BYTES_H

#include <stdbool.h>
#include <stdint.h>

#include "support/value_type.h"
#include "support/vector.h"

struct pz_bytes {
    struct pz_vector held; /* the bytes so far */
    bool failed;
};

PZ_INLINE void pz_add_bytes(struct pz_bytes *bytes, const void *from, size_t size)
{
    char *to = pz_vector_extend(&bytes->held, 1, size);
    if (pz_unlikely(!to))
        bytes->failed = true;
    else if (size)
        memcpy(to, from, size);
}

#define pz_add_literal(bytes, text) pz_add_bytes(bytes, "" text, sizeof(text) - 1)

void pz_add_decimal(struct pz_bytes *bytes, uint64_t number);

/* Appends as printf() would, but with a decimal point whatever the program's locale is. */
void pz_add_format(struct pz_bytes *bytes, const char *format, ...) PZ_PRINTF(2);

/* Appends text as valid UTF-8. A byte that is not part of a valid character becomes \xNN, as it
 * does in every other output. So does a NUL, at which Perfetto would cut the text short. */
void pz_add_utf8(struct pz_bytes *bytes, const char *text, size_t size);

/* Appends text for a terminal. Control and invisible characters become escapes, as Python writes
 * them, so that no name can move the cursor or add a line. */
void pz_add_printable(struct pz_bytes *bytes, const char *text);

/* Appends text as the inside of a JSON string, without the quotes. The text may hold a NUL. */
void pz_add_json(struct pz_bytes *bytes, const char *text, size_t size);

/* Appends a JSON value. `bits` holds the number, or for PZ_TEXT the size of `text`. JSON has no NaN
 * or infinity, so those are written as strings. */
void pz_add_json_value(struct pz_bytes *bytes, enum pz_value_type type, uint64_t bits,
                       const char *text);

#endif
