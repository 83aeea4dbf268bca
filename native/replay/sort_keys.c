/* Keeps the sort keys of each open call. */

#include "replay/sort_keys.h"

#include <math.h>

void pz_key_tracking_init(struct pz_key_tracking *tracking)
{
    *tracking = (struct pz_key_tracking){.pool = {.item_bytes = sizeof(struct pz_sort_keys)}};
    for (int key = 0; key < PZ_KEY_USES; key++)
        tracking->keys[key] = PZ_NO_NAME;
}

void pz_key_tracking_free(struct pz_key_tracking *tracking) { pz_pool_free(&tracking->pool); }

static double number_in(const uint64_t *record)
{
    double number = NAN;
    if (pz_value_type_in(record) == PZ_INT)
        number = (double)(int64_t)record[1];
    else if (pz_value_type_in(record) == PZ_UINT)
        number = (double)record[1];
    else if (pz_value_type_in(record) == PZ_FLOAT)
        memcpy(&number, &record[1], sizeof number);
    return number;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

static uint64_t hash_of(const uint64_t *record)
{
    uint64_t hash = mix(mix(0, pz_value_type_in(record)), record[1]);
    if (pz_value_type_in(record) != PZ_TEXT)
        return hash | 1;
    size_t whole_words = record[1] / 8, last_bytes = record[1] % 8;
    for (size_t at = 0; at < whole_words; at++)
        hash = mix(hash, record[2 + at]);
    if (last_bytes)
        hash = mix(hash, record[2 + whole_words] << (64 - 8 * last_bytes));
    return hash | 1;
}

static void set_key(struct pz_sort_key *value, const uint64_t *record)
{
    bool is_count = pz_kind_of(*record) == PZ_COUNT;
    bool has_count = value->is_own && value->is_count;
    if (is_count) {
        double sum = number_in(record) + (has_count ? value->number : 0);
        uint64_t bits;
        memcpy(&bits, &sum, sizeof bits);
        *value = (struct pz_sort_key){mix(mix(0, PZ_FLOAT), bits) | 1, sum, true, true};
    } else if (!has_count) { /* A count hides a tag of the same name. */
        *value = (struct pz_sort_key){hash_of(record), number_in(record), true, false};
    }
}

static bool has_key(const struct pz_key_tracking *tracking, const uint64_t *record, int key)
{
    return pz_id_in(record) == tracking->keys[key] && pz_is_value_kind(pz_kind_of(*record)) &&
           pz_value_type_in(record) != PZ_NONE;
}

void pz_sort_keys_annotate(struct pz_key_tracking *tracking, struct pz_replayed_call *call,
                           const uint64_t *record)
{
    struct pz_sort_keys *values = call->notes;
    for (int key = 0; key < PZ_KEY_USES; key++) {
        if (has_key(tracking, record, key)) {
            set_key(&values->of[key], record);
            tracking->may_be_unknown[key] |= values->is_relied_on;
        }
    }
}

void pz_sort_keys_annotate_spawner(struct pz_key_tracking *tracking, const uint64_t *record)
{
    for (int key = 0; key < PZ_KEY_USES; key++)
        tracking->may_be_unknown[key] |= has_key(tracking, record, key);
}

static void rely_on(const struct pz_replayed_call *call)
{
    for (; call && !(call->state.flags & (PZ_CALL_HIDDEN | PZ_CALL_ENDED));
         call = call->enclosing) {
        struct pz_sort_keys *values = call->notes;
        if (values->is_relied_on)
            return;
        values->is_relied_on = true;
    }
}

bool pz_sort_keys_begin(struct pz_key_tracking *tracking, const struct pz_replayed_thread *thread,
                        struct pz_replayed_call *call, const struct pz_replayed_call *parent,
                        bool is_used)
{
    struct pz_sort_keys *values = pz_pool_take(&tracking->pool);
    if (!values)
        return false;
    call->notes = values;
    values->is_relied_on = false;
    const struct pz_sort_keys *above = parent ? parent->notes : NULL;
    bool has_unknown_above = thread ? is_used && pz_spawner_of(thread) : call->state.parent_id != 0;
    for (int key = 0; key < PZ_KEY_USES; key++) {
        values->of[key] = above ? above->of[key] : (struct pz_sort_key){.number = NAN};
        values->of[key].is_own = false;
        tracking->may_be_unknown[key] |= has_unknown_above;
    }
    if (is_used)
        rely_on(parent);
    if (!thread)
        return true;
    struct pz_records attributes = pz_records_in(&thread->attributes);
    const uint64_t *record;
    while (pz_records_next(&attributes, &record))
        pz_sort_keys_annotate(tracking, call, record);
    return true;
}

const struct pz_sort_keys *pz_sort_keys_use(struct pz_key_tracking *tracking,
                                            const struct pz_replayed_call *call)
{
    const struct pz_sort_keys *values = call->notes;
    for (int key = 0; key < PZ_KEY_USES; key++)
        tracking->was_inherited[key] |= !values->of[key].is_own;
    return values;
}
