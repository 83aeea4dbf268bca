#include "replay/values.h"

/* False if the sum would not be exact, or true to its type. */
static bool add_count(uint64_t *sum, const uint64_t *term)
{
    int64_t whole;
    double numbers[2];
    switch (pz_arg_of(*term) >> 24) {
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
    struct pz_records known = pz_records_in(values);
    for (uint64_t *old; (old = (uint64_t *)(uintptr_t)pz_records_next(&known));) {
        if (pz_kind_of(*record) == PZ_COUNT && *old == *record && add_count(old, record))
            return true;
        if (pz_kind_of(*record) == PZ_TAG && pz_kind_of(*old) == PZ_TAG &&
            !((pz_arg_of(*old) ^ pz_arg_of(*record)) & PZ_MAX_ID)) {
            values->count -= (size_t)(known.at - old);
            memmove(old, known.at, (size_t)(known.end - known.at) * 8);
            break;
        }
    }
    return pz_words_add(values, record, pz_words_of(*record));
}
