/* The value of a tag, and a set of values in which each has an index. */
#ifndef PZ_VALUE_SET_H
#define PZ_VALUE_SET_H

#include <stdint.h>

#include "support/value_type.h"
#include "support/vector.h"

/* An integer that fits both PZ_INT and PZ_UINT is a PZ_INT. This fits in two registers, which
 * matters, as it is passed several times for each call. */
struct pz_own_value {
    enum pz_value_type type;
    uint32_t size; /* of the text, or 0 */
    union {
        uint64_t bits;        /* of a number or a boolean */
        const uint64_t *text; /* padded with zeros to a whole word */
    };
};

static inline bool pz_is_number(struct pz_own_value value)
{
    return value.type == PZ_INT || value.type == PZ_UINT || value.type == PZ_FLOAT;
}

static inline double pz_as_double(struct pz_own_value value)
{
    if (value.type != PZ_FLOAT)
        return value.type == PZ_INT ? (double)(int64_t)value.bits : (double)value.bits;
    double number;
    memcpy(&number, &value.bits, sizeof number);
    return number;
}

static inline struct pz_own_value pz_of_double(double number)
{
    struct pz_own_value value = {.type = PZ_FLOAT};
    memcpy(&value.bits, &number, sizeof number);
    return value;
}

#define PZ_NOT_IN_SET SIZE_MAX

/* Start from {0}. Values have the indices from 0 on, in the order in which they were added.
 * There can be up to 65,535. */
struct pz_value_set {
    struct pz_vector members;
    struct pz_vector words; /* of all the texts */
    uint32_t *slots;        /* a hash table; see value_set.c */
    size_t slot_count;      /* a power of two */
};

/* Returns the index of a value, or PZ_NOT_IN_SET. */
size_t pz_value_set_find(const struct pz_value_set *set, struct pz_own_value value);

/* The same, but it adds a new value, and so returns PZ_NOT_IN_SET only if there is no room. */
size_t pz_value_set_add(struct pz_value_set *set, struct pz_own_value value);

/* The text is valid until the next value is added. */
struct pz_own_value pz_value_set_at(const struct pz_value_set *set, size_t index);

/* How much of the room that a bounded set is allowed it has taken, in percent. Long texts take more
 * of it than other values. */
static inline size_t pz_value_set_fullness(const struct pz_value_set *set)
{
    enum { MOST_VALUES = 1 << 15, MOST_WORDS = 1 << 20 };
    return pz_max(100 * set->members.count / MOST_VALUES, 100 * set->words.count / MOST_WORDS);
}

/* Removes every value, but keeps the memory. */
void pz_value_set_clear(struct pz_value_set *set);

void pz_value_set_free(struct pz_value_set *set);

#endif
