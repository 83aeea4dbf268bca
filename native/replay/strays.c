/* Joins the ends of calls to the earlier steps that were played after them. */

#include "replay/strays.h"

#include "replay/calls.h"

enum { STRAY_WORDS = sizeof(struct pz_stray_record) / 8 };

static void settle(struct pz_replay *replay, struct pz_stray_record *stray)
{
    struct pz_replayed_call *call = pz_map_take(&replay->paused, stray->id);
    if (!call)
        return;
    struct pz_replayed_thread *thread = pz_replay_thread_at(replay, 0);
    uint64_t own_outcome = thread->outcome;
    if (stray->is_counted) {
        call->state.flags |= PZ_CALL_REPEATED;
        pz_call_abandon_paused(replay, thread, call, stray->end_ns);
    } else {
        thread->outcome = stray->outcome;
        pz_call_end_paused(replay, thread, call, stray->end_ns);
    }
    thread->outcome = own_outcome;
    stray->is_counted = true;
}

void pz_strays_settle(struct pz_replay *replay)
{
    struct pz_vector *strays = &replay->strays;
    /* Ending a call may add a stray, which moves the others. */
    for (size_t at = 0; at < strays->count / STRAY_WORDS; at++) {
        struct pz_stray_record stray = pz_vector_at(strays, struct pz_stray_record, at);
        settle(replay, &stray);
        pz_vector_at(strays, struct pz_stray_record, at) = stray;
    }
    size_t excess = pz_sub_or_zero(strays->count, replay->max_strays * STRAY_WORDS);
    if (excess)
        pz_words_remove(strays, strays->items, (const uint64_t *)strays->items + excess);
}

bool pz_strays_save(const struct pz_replay *replay, struct pz_vector *words)
{
    if (!replay->strays.count)
        return true;
    uint64_t head = pz_long(PZ_SNAPSHOT_STRAYS, 1 + replay->strays.count, 0);
    return pz_words_add(words, &head, 1) &&
           pz_words_add(words, replay->strays.items, replay->strays.count);
}

bool pz_strays_load(struct pz_replay *replay, const uint64_t *record)
{
    size_t count = (pz_words_of(*record) - 1) / STRAY_WORDS;
    return pz_words_add(&replay->strays, record + 1, count * STRAY_WORDS);
}
