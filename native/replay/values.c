/* Merges a call's tags, counts and allocation samples as they come. */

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

/* Adds one sample to another that has the same kind, size and stack. Returns false, and changes
 * nothing, if they differ or the sum has no room for the count. */
static bool merge_sample(uint64_t *sum, const uint64_t *term)
{
    size_t words = pz_words_of(*sum);
    uint64_t kind = pz_arg_of(*sum) - pz_id_in(sum), count = pz_id_in(sum) + pz_id_in(term);
    struct pz_allocation_record *merged = (void *)(sum + 1);
    if (words != pz_words_of(*term) || kind != pz_arg_of(*term) - pz_id_in(term) ||
        merged->size != pz_allocation_in(term)->size || count > PZ_MAX_ID ||
        memcmp(sum + PZ_ALLOCATION_FIXED_WORDS, term + PZ_ALLOCATION_FIXED_WORDS,
               (words - PZ_ALLOCATION_FIXED_WORDS) * sizeof *sum))
        return false;
    *sum = pz_long(PZ_ALLOCATION, words, kind | count);
    merged->weight += pz_allocation_in(term)->weight;
    return true;
}

/* Removes the lightest sample if they take more than `max_words`, and returns whether it did. Bytes
 * and nanoseconds are weighed alike, as a byte of fresh memory costs roughly a nanosecond. */
static bool drop_sample_if_over(struct pz_vector *values, size_t max_words)
{
    struct pz_records known = pz_records_in(values);
    const uint64_t *record, *lightest = NULL;
    size_t words = 0;
    while (pz_records_next(&known, &record)) {
        const struct pz_allocation_record *sample = pz_allocation_in(record);
        if (!sample)
            continue;
        words += pz_words_of(*record);
        if (!lightest || sample->weight < pz_allocation_in(lightest)->weight)
            lightest = record;
    }
    if (words <= max_words)
        return false;
    pz_words_remove(values, lightest, lightest + pz_words_of(*lightest));
    return true;
}

bool pz_values_add_sample(struct pz_vector *values, const uint64_t *record, size_t max_words)
{
    if (pz_words_of(*record) > max_words)
        return true;
    struct pz_records known = pz_records_in(values);
    const uint64_t *old;
    while (pz_records_next(&known, &old))
        if (pz_allocation_in(old) && merge_sample((uint64_t *)(uintptr_t)old, record))
            return true;
    if (!pz_words_add(values, record, pz_words_of(*record)))
        return false;
    while (drop_sample_if_over(values, max_words))
        continue;
    return true;
}
