/* Merges a call's tags and counts as they come. */

#include "replay/values.h"

/* Adds one PZ_COUNT to another of the same type. Returns false, and changes nothing, if the sum
 * would not be exact or true to that type. */
static bool add_count(uint64_t *sum, const uint64_t *term)
{
    int64_t whole;
    double numbers[2];
    switch (pz_arg_of(*term) >> PZ_VALUE_TYPE_SHIFT) {
    case PZ_INT:
        if (__builtin_add_overflow((int64_t)sum[1], (int64_t)term[1], &whole))
            return false;
        sum[1] = (uint64_t)whole;
        return true;
    case PZ_FLOAT:
        memcpy(&numbers[0], sum + 1, 8);
        memcpy(&numbers[1], term + 1, 8);
        numbers[0] += numbers[1];
        memcpy(sum + 1, &numbers[0], 8);
        return true;
    }
    return false;
}

bool pz_values_add(struct pz_vector *values, const uint64_t *record)
{
    unsigned kind = pz_kind_of(*record);
    struct pz_records known = pz_records_in(values);
    const uint64_t *old;
    while (pz_records_next(&known, &old)) {
        /* Equal first words mean the same kind, size, key and type. */
        if (kind == PZ_COUNT && *old == *record) {
            if (add_count((uint64_t *)(uintptr_t)old, record))
                return true;
        } else if (kind == PZ_TAG && pz_kind_of(*old) == PZ_TAG &&
                   pz_id_in(old) == pz_id_in(record)) {
            pz_words_remove(values, old, known.at);
            break;
        }
    }
    return pz_words_add(values, record, pz_words_of(*record));
}
