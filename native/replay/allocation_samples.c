/* Lists allocation samples with their calls. Functions that return a bool return false if memory
 * runs out. */

#include "replay/allocation_samples.h"

#include "format/checksum.h"
#include "replay/legs.h"

/* Finds where the record's stack is in `frames`, and adds it if it is new. */
static bool intern_stack(struct pz_allocation_samples *listing, const uint64_t *record,
                         uint64_t *place)
{
    const uint64_t *words = record + PZ_ALLOCATION_FIXED_WORDS;
    size_t word_count = pz_words_of(*record) - PZ_ALLOCATION_FIXED_WORDS;
    uint64_t hash = pz_checksum(words, word_count, 0);
    uintptr_t known = (uintptr_t)pz_map_get(&listing->stacks, hash);
    if (known) {
        *place = known - 1;
        return true;
    }
    *place = listing->frames.count;
    uint32_t *frames = pz_vector_extend(&listing->frames, sizeof *frames, 2 * word_count + 1);
    if (!frames)
        return false;
    memcpy(frames, words, word_count * sizeof *words);
    frames[2 * word_count] = 0;
    return pz_map_put(&listing->stacks, hash, (void *)(uintptr_t)(*place + 1));
}

static bool add_sample(struct pz_allocation_samples *listing, const uint64_t *record, bool is_kept)
{
    struct pz_listed_sample *sample = pz_vector_push(&listing->samples, struct pz_listed_sample);
    if (!sample)
        return false;
    *sample = (struct pz_listed_sample){
        .record = *pz_allocation_in(record),
        .samples = pz_id_in(record),
        .kind = pz_value_type_in(record),
        .is_exact = (pz_arg_of(*record) & PZ_EXACT_SAMPLE) != 0,
        .is_kept = is_kept,
    };
    return intern_stack(listing, record, &sample->stack);
}

/* Gives the next sample that is added to that call. */
static bool add_owner(struct pz_allocation_samples *listing, uint64_t call)
{
    struct pz_sample_owner *owner = pz_vector_push(&listing->owners, struct pz_sample_owner);
    if (owner)
        *owner = (struct pz_sample_owner){listing->samples.count, call};
    return owner != NULL;
}

static bool sample(struct pz_sink *sink, struct pz_replayed_thread *thread, const uint64_t *record)
{
    struct pz_allocation_samples *listing = (struct pz_allocation_samples *)sink;
    size_t owners_before = listing->owners.count;
    for (const struct pz_replayed_call *call = thread->top; call->below; call = call->below)
        if (pz_ids_contain(&listing->calls, call->state.id) && !add_owner(listing, call->state.id))
            return false;
    uint8_t kind = pz_value_type_in(record);
    bool is_wanted_anywhere = kind < PZ_SAMPLE_KINDS_END && listing->kinds_anywhere >> kind & 1;
    if (listing->owners.count == owners_before && !is_wanted_anywhere)
        return true;
    return add_sample(listing, record, false);
}

/* Lists the samples that a snapshot has kept among a call's values. */
static bool add_kept(struct pz_allocation_samples *listing, uint64_t call, struct pz_records values)
{
    if (!pz_ids_contain(&listing->calls, call))
        return true;
    const uint64_t *record;
    while (pz_records_next(&values, &record))
        if (pz_allocation_in(record) &&
            !(add_owner(listing, call) && add_sample(listing, record, true)))
            return false;
    return true;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    struct pz_allocation_samples *listing = (struct pz_allocation_samples *)sink;
    uint64_t id = (uint64_t)row->call_id;
    /* A service's history keeps a call's legs, but none of its allocation samples. */
    struct pz_records rest = values;
    if (pz_ids_contain(&listing->calls, id) && pz_next_kept_leg(&rest))
        return pz_words_add(&listing->unknown, &id, 1);
    return add_kept(listing, id, values);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    return add_kept((struct pz_allocation_samples *)sink, call->state.id, values);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread, (void)result;
    struct pz_allocation_samples *listing = (struct pz_allocation_samples *)sink;
    if (!(call->state.flags & (PZ_CALL_UNSEEN | PZ_CALL_BROKEN)) ||
        !pz_ids_contain(&listing->calls, call->state.id))
        return true;
    return pz_words_add(&listing->unknown, &call->state.id, 1);
}

void pz_allocation_samples_init(struct pz_allocation_samples *listing)
{
    *listing = (struct pz_allocation_samples){.sink = {.begin = pz_sink_ignore_begin,
                                                       .end = end,
                                                       .sample = sample,
                                                       .restore = restore,
                                                       .restore_open_call = restore_open_call}};
}

void pz_allocation_samples_free(struct pz_allocation_samples *listing)
{
    pz_ids_free(&listing->calls);
    pz_vector_free(&listing->samples);
    pz_vector_free(&listing->owners);
    pz_vector_free(&listing->frames);
    pz_vector_free(&listing->unknown);
    pz_map_free(&listing->stacks);
}
