/* Builds JSON and other bytes. Running out of memory is noted, to be checked once they are done. */
#ifndef PZ_BYTES_H
#define PZ_BYTES_H

#include <stdbool.h>

#include "format/format.h"
#include "support/vector.h"

struct pz_bytes {
    struct pz_vector held;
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

/* A byte that is not part of valid UTF-8 becomes \xNN, as it does in every other output. So
 * does a NUL, at which Perfetto would cut the text short. */
void pz_add_utf8(struct pz_bytes *bytes, const char *text, size_t size);

/* As the inside of a JSON string, which can hold a NUL. */
void pz_add_json(struct pz_bytes *bytes, const char *text, size_t size);

/* `bits` are a number, or the size of the text. JSON has no NaN or infinity, so those become text.
 */
void pz_add_json_value(struct pz_bytes *bytes, enum pz_value_type type, uint64_t bits,
                       const char *text);

#endif
