/* Adds weights up by value, and makes room when there are too many values. */

#include "slices/tally.h"

#include <math.h>

#include "format/format.h"
#include "replay/histogram.h"

enum { BITS_DROPPED_AT_A_TIME = 2, BUCKETS = 64 << PZ_HISTOGRAM_BITS };

static bool is_rounded(const struct pz_tally *tally, struct pz_own_value value)
{
    return pz_is_number(value) && !tally->keeps_numbers_apart;
}

static struct pz_weight *weight_at(const struct pz_vector *weights, size_t index)
{
    return &pz_vector_at(weights, struct pz_weight, index);
}

/* The value that stands for a number and its neighbours. Those that are not finite share one. */
static struct pz_own_value rounded(double number, unsigned dropped_bits)
{
    if (!isfinite(number))
        return (struct pz_own_value){.type = PZ_FLOAT, .bits = UINT64_MAX};
    struct pz_own_value value = pz_of_double(number + 0.0); /* The sum makes 0 of -0. */
    value.bits >>= dropped_bits;
    return value;
}

/* As pz_tally_add(), however many values there are. */
static bool add(struct pz_tally *tally, struct pz_own_value value, const struct pz_weight *weight)
{
    if (tally->dropped_bits && is_rounded(tally, value))
        value = rounded(weight->low, tally->dropped_bits);
    size_t index = pz_value_set_add(&tally->values, value);
    if (index == PZ_NOT_IN_SET)
        return false;
    if (index == tally->weights.count) {
        struct pz_weight *added = pz_vector_push(&tally->weights, struct pz_weight);
        if (added)
            *added = *weight;
        return added != NULL;
    }
    struct pz_weight *sum = weight_at(&tally->weights, index);
    sum->calls += weight->calls;
    sum->ns += weight->ns;
    sum->first = pz_min(sum->first, weight->first);
    sum->low = pz_min(sum->low, weight->low);
    sum->high = pz_max(sum->high, weight->high);
    return true;
}

/* Leaves the tally empty, with what it had in its spares. */
static void set_aside(struct pz_tally *tally)
{
    struct pz_value_set values = tally->spare_values;
    struct pz_vector weights = tally->spare_weights;
    tally->spare_values = tally->values;
    tally->spare_weights = tally->weights;
    tally->values = values;
    tally->weights = weights;
    pz_value_set_clear(&tally->values);
    tally->weights.count = 0;
}

static bool add_again(struct pz_tally *tally, size_t index)
{
    return add(tally, pz_value_set_at(&tally->spare_values, index),
               weight_at(&tally->spare_weights, index));
}

static bool round_numbers(struct pz_tally *tally, unsigned dropped_bits)
{
    tally->dropped_bits = dropped_bits;
    set_aside(tally);
    for (size_t index = 0; index < tally->spare_weights.count; index++)
        if (!add_again(tally, index))
            return false;
    return true;
}

/* Keeps the quarter of the values that have most time, as far as a histogram's buckets tell them
 * apart. */
static bool forget_cheapest(struct pz_tally *tally)
{
    tally->has_forgotten = true;
    set_aside(tally);
    const struct pz_vector *weights = &tally->spare_weights;
    uint32_t counts[BUCKETS] = {0};
    for (size_t index = 0; index < weights->count; index++)
        counts[pz_bucket_of(weight_at(weights, index)->ns)]++;
    uint32_t last = BUCKETS - 1, room_in_last = (uint32_t)weights->count / 4;
    for (; last && counts[last] < room_in_last; last--)
        room_in_last -= counts[last];

    for (size_t index = 0; index < weights->count; index++) {
        uint32_t bucket = pz_bucket_of(weight_at(weights, index)->ns);
        if (bucket < last || (bucket == last && !room_in_last))
            continue;
        room_in_last -= bucket == last;
        if (!add_again(tally, index))
            return false;
    }
    return true;
}

static bool is_mostly_numbers(const struct pz_tally *tally)
{
    size_t numbers = 0;
    for (size_t index = 0; index < tally->weights.count; index++)
        numbers += is_rounded(tally, pz_value_set_at(&tally->values, index));
    return numbers > tally->weights.count / 2;
}

static bool make_room(struct pz_tally *tally)
{
    while (pz_value_set_fullness(&tally->values) > 50) {
        bool ok = is_mostly_numbers(tally)
                      ? round_numbers(tally, tally->dropped_bits + BITS_DROPPED_AT_A_TIME)
                      : forget_cheapest(tally);
        if (!ok)
            return false;
    }
    return true;
}

bool pz_tally_add(struct pz_tally *tally, struct pz_own_value value, const struct pz_weight *weight)
{
    return add(tally, value, weight) &&
           (pz_value_set_fullness(&tally->values) < 100 || make_room(tally));
}

bool pz_tally_absorb(struct pz_tally *tally, const struct pz_tally *later)
{
    tally->keeps_numbers_apart = later->keeps_numbers_apart;
    tally->has_forgotten |= later->has_forgotten;
    if (later->dropped_bits > tally->dropped_bits && !round_numbers(tally, later->dropped_bits))
        return false;
    for (size_t index = 0; index < later->weights.count; index++) {
        struct pz_weight weight = *weight_at(&later->weights, index);
        weight.first += tally->files << PZ_CALL_ID_BITS;
        if (!pz_tally_add(tally, pz_value_set_at(&later->values, index), &weight))
            return false;
    }
    tally->files++;
    return true;
}

void pz_tally_free(struct pz_tally *tally)
{
    pz_value_set_free(&tally->values);
    pz_value_set_free(&tally->spare_values);
    pz_vector_free(&tally->weights);
    pz_vector_free(&tally->spare_weights);
    *tally = (struct pz_tally){0};
}
