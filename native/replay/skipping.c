/* Marks the blocks that are surely needed, and decides on each of the others when its turn comes.
 */

#include "replay/skipping.h"

static struct pz_planned_block *block_at(const struct pz_skipping *skipping, size_t index)
{
    return &pz_vector_at(&skipping->blocks, struct pz_planned_block, index);
}

bool pz_spans_overlap(const struct pz_interest *interest, uint64_t from_ns, uint64_t to_ns)
{
    size_t low = 0, high = interest->span_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (interest->spans[middle].to_ns < from_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < interest->span_count && interest->spans[low].from_ns <= to_ns;
}

/* Links the blocks of each home, and ends each where the next begins. */
static bool link_blocks(struct pz_skipping *skipping)
{
    const struct pz_reader *reader = skipping->reader;
    struct pz_map latest = {0}; /* by home */
    bool ok = true;
    for (size_t at = 0; ok && at < reader->entries.count; at++) {
        const struct pz_block_entry *entry = pz_reader_entry(reader, at);
        struct pz_planned_block *block = block_at(skipping, at);
        struct pz_planned_block *previous = pz_map_get(&latest, entry->home);
        *block = (struct pz_planned_block){.end_ns = UINT64_MAX, .previous = SIZE_MAX};
        if (previous) {
            block->previous = (size_t)(previous - block_at(skipping, 0));
            if (entry->begin_ns > pz_reader_entry(reader, block->previous)->begin_ns)
                previous->end_ns = entry->begin_ns;
        }
        ok = pz_map_put(&latest, entry->home, block);
    }
    pz_map_free(&latest);
    return ok;
}

static bool has_block(const struct pz_ids *ids, const struct pz_block_entry *entry)
{
    return ids && pz_map_get(&ids->bits_by_serial, entry->serial);
}

/* Sets `next_wanted_ns` and `first_ns`. */
static void find_wanted_times(struct pz_skipping *skipping)
{
    const struct pz_interest *interest = skipping->interest;
    uint64_t first_ns = UINT64_MAX;
    size_t found = 0;
    for (size_t at = skipping->blocks.count; at--;) {
        const struct pz_block_entry *entry = pz_reader_entry(skipping->reader, at);
        block_at(skipping, at)->next_wanted_ns = first_ns;
        if (has_block(interest->calls, entry)) {
            first_ns = pz_min(first_ns, entry->begin_ns);
            found++;
        }
    }
    if (interest->calls && found < interest->calls->bits_by_serial.count)
        first_ns = 0; /* The others are in the snapshot. */
    skipping->first_ns = interest->span_count ? interest->spans[0].from_ns : first_ns;
}

static bool is_read_on(const struct pz_skipping *skipping, size_t index)
{
    uint64_t until_ns = skipping->interest->reads_on_until_ns;
    return until_ns && block_at(skipping, index)->end_ns >= skipping->first_ns &&
           pz_reader_entry(skipping->reader, index)->begin_ns <= until_ns;
}

static bool is_wanted(const struct pz_skipping *skipping, size_t index)
{
    const struct pz_block_entry *entry = pz_reader_entry(skipping->reader, index);
    return has_block(skipping->interest->calls, entry) || has_block(&skipping->traced, entry) ||
           pz_spans_overlap(skipping->interest, entry->begin_ns, block_at(skipping, index)->end_ns);
}

/* A home's first block has the calls around a whole thread, and its last says how the thread
 * ended. A shared block's records do not keep to its times. A block that overlaps a later
 * one can resume a call that began there. */
static bool is_needed_anyway(const struct pz_skipping *skipping, size_t index)
{
    const struct pz_planned_block *block = block_at(skipping, index);
    return block->previous == SIZE_MAX || block->end_ns == UINT64_MAX ||
           pz_reader_entry(skipping->reader, index)->shared ||
           block->end_ns > block->next_wanted_ns || is_read_on(skipping, index);
}

bool pz_skipping_plan(struct pz_skipping *skipping)
{
    size_t count = skipping->reader->entries.count;
    skipping->blocks.count = 0;
    if (!pz_vector_extend(&skipping->blocks, sizeof(struct pz_planned_block), count) ||
        !link_blocks(skipping))
        return false;
    find_wanted_times(skipping);
    for (size_t at = 0; at < count; at++) {
        size_t length = is_wanted(skipping, at) ? 1 + skipping->lead_in : 0;
        for (size_t each = at; length && each != SIZE_MAX; length--) {
            block_at(skipping, each)->is_needed = true;
            each = block_at(skipping, each)->previous;
        }
        block_at(skipping, at)->is_needed |= is_needed_anyway(skipping, at);
    }
    skipping->needed = 0;
    for (size_t at = 0; at < count; at++)
        skipping->needed += pz_skipping_needs(skipping, at);
    skipping->open_known_at = SIZE_MAX;
    return true;
}

void pz_skipping_apply(const struct pz_skipping *skipping, struct pz_replay *replay)
{
    static const struct pz_ids none;
    replay->followed = skipping->interest->calls ? skipping->interest->calls : &none;
    replay->traced = &skipping->traced;
}

/* The earliest time at which a call of interest that is open can have its next record. */
static uint64_t open_from_ns(const struct pz_replay *replay)
{
    uint64_t from_ns = UINT64_MAX;
    for (size_t at = 0; at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        if (pz_is_queue(thread->index))
            continue;
        for (const struct pz_replayed_call *call = thread->top; call->below; call = call->below)
            if (pz_ids_contain(replay->followed, call->state.id))
                from_ns = pz_min(from_ns, thread->now_ns);
    }
    for (size_t at = 0; at < replay->paused.capacity; at++) {
        const struct pz_replayed_call *call = replay->paused.entries[at].value;
        if (call && pz_ids_contain(replay->followed, call->state.id))
            from_ns = pz_min(from_ns, call->state.paused_since_ns);
    }
    return from_ns;
}

bool pz_skipping_skip(struct pz_skipping *skipping, struct pz_replay *replay, size_t index)
{
    struct pz_planned_block *block = block_at(skipping, index);
    if (block->is_needed || replay->threads_waiting || is_read_on(skipping, index))
        return false;
    if (skipping->open_known_at != index)
        skipping->open_from_ns = open_from_ns(replay);
    if (block->end_ns >= skipping->open_from_ns)
        return false;

    skipping->open_known_at = index + 1;
    block->is_skipped = replay->has_skipped = true;
    if (!block_at(skipping, block->previous)->is_skipped)
        pz_replay_skip_after(replay, pz_reader_entry(skipping->reader, block->previous)->serial);
    return true;
}

void pz_skipping_free(struct pz_skipping *skipping)
{
    pz_ids_free(&skipping->traced);
    pz_vector_free(&skipping->blocks);
}
