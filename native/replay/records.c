/* Plays one thread's records, each according to its kind. play_begins_and_ends() is replay's inner
 * loop. */

#include "replay/records.h"

#include "replay/calls.h"
#include "replay/inheritance.h"
#include "replay/queues.h"
#include "replay/strays.h"
#include "replay/unpolled.h"

/* Gives up on the thread's records until its next chunk. */
static void lose_track(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    thread->lost = replay->damaged = true;
}

/* A chunk lists only its outermost open calls. After lost records, the others are represented by
 * one placeholder, which has no id and counts them in `steps`. If the innermost call is such a
 * placeholder, this takes one call from it and returns true. */
static bool leave_unlisted(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    if (thread->top->state.id || thread->top == &thread->base)
        return false;
    thread->outcome = 0;
    thread->top->state.steps--;
    if (!thread->top->state.steps)
        pz_call_end_slow_path(replay, thread);
    return true;
}

/* Whether a suspended call's earlier records will come. They may be in blocks that were skipped,
 * but none is while a thread waits. */
static bool is_awaited(const struct pz_replay *replay, const struct pz_replayed_thread *thread,
                       uint64_t id, bool is_known)
{
    if (!replay->has_skipped || pz_ids_contain(replay->followed, id))
        return true;
    return !is_known &&
           (id / PZ_BLOCK_WORDS > thread->serial || pz_ids_contain(replay->traced, id));
}

/* Plays a PZ_RESUMED and the PZ_RESUME that follows it. Returns false if they have to wait. */
static bool resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                   struct pz_records *records, size_t words, bool may_wait)
{
    const struct pz_call_record *record = (const void *)(records->at + 1);
    const uint64_t *probe = records->at + words;
    if (probe == records->end || pz_kind_of(*probe) != PZ_RESUME || !record->id)
        return true;
    struct pz_replayed_call *call = pz_map_get(&replay->paused, record->id);
    if (!call && replay->part && pz_inherit_resumed(replay->part, thread, record, *probe))
        return true;
    if (may_wait && (!call || call->state.steps < record->steps) &&
        is_awaited(replay, thread, record->id, call != NULL))
        return false;

    thread->now_ns += pz_b_of(*probe);
    if (call) {
        pz_map_take(&replay->paused, record->id);
        pz_call_resume(replay, thread, call);
    } else {
        /* The call's earlier steps are lost, so it covers its enclosing call only from now on. */
        uint32_t flags = replay->has_skipped ? PZ_CALL_BROKEN | PZ_CALL_MADE_UP : PZ_CALL_BROKEN;
        call = pz_call_begin(replay, thread, pz_a_of(*probe), record->id,
                             (uint64_t)record->start_ns, flags);
        if (call && call->enclosing && call->enclosing->open_children == 1)
            call->enclosing->state.covered_since_ns = thread->now_ns;
    }
    if (call && call->state.steps != record->steps) {
        call->state.flags |= PZ_CALL_BROKEN;
        call->state.steps = record->steps;
    }
    return true;
}

/* Ends a call that is suspended. Returns false if the record has to wait. */
static bool end_parked(struct pz_replay *replay, struct pz_replayed_thread *thread,
                       const struct pz_parked_end_record *record, bool may_wait)
{
    struct pz_replayed_call *call = pz_map_take(&replay->paused, record->id);
    if (call) {
        pz_call_end_paused(replay, thread, call, (uint64_t)record->end_ns);
        return true;
    }
    if (replay->part && pz_inherit_ended(replay->part, thread, record))
        return true;
    if (may_wait && is_awaited(replay, thread, record->id, false))
        return false;
    pz_strays_note(replay, (struct pz_stray_record){record->id, (uint64_t)record->end_ns,
                                                    thread->outcome, false});
    thread->outcome = 0;
    return true;
}

static void take_task(struct pz_replay *replay, struct pz_replayed_thread *thread,
                      const uint64_t *record)
{
    thread->task = pz_arg_of(*record);
    thread->task_changes++;
    thread->task_record.count = 0;
    if (thread->task)
        replay->out_of_memory |= !pz_words_add(&thread->task_record, record, pz_words_of(*record));
}

/* Replaces the thread's attribute of this key. A value of type PZ_NONE only removes it. */
static void take_attribute(struct pz_replay *replay, struct pz_replayed_thread *thread,
                           const uint64_t *record)
{
    struct pz_vector *attributes = &thread->attributes;
    struct pz_records known = pz_records_in(attributes);
    const uint64_t *old;
    while (pz_records_next(&known, &old)) {
        if (pz_id_in(old) == pz_id_in(record)) {
            pz_words_remove(attributes, old, known.at);
            break;
        }
    }
    thread->attribute_changes++;
    if (pz_arg_of(*record) >> PZ_VALUE_TYPE_SHIFT != PZ_NONE)
        replay->out_of_memory |= !pz_words_add(attributes, record, pz_words_of(*record));
}

static void take_value(struct pz_replay *replay, struct pz_replayed_thread *thread,
                       const uint64_t *record)
{
    struct pz_replayed_call *call = pz_enclosing_call(thread);
    struct pz_sink *sink = replay->sink;
    if (pz_kind_of(*record) == PZ_ATTR) {
        take_attribute(replay, thread, record);
        return;
    }
    bool is_shown = sink->annotate && !(call->state.flags & PZ_CALL_HIDDEN);
    if (is_shown && call->state.flags & PZ_CALL_INHERITED)
        replay->out_of_memory |= !pz_inherit_value(replay->part, call, record);
    else if (is_shown)
        replay->out_of_memory |= !sink->annotate(sink, call, record);
    if (!sink->annotate_spawner || !pz_spawner_of(thread))
        return;
    if (call == &thread->base || pz_is_task_zone(replay->catalog, call->state.zone))
        replay->out_of_memory |= !sink->annotate_spawner(sink, pz_spawner_of(thread), record);
}

static void take_count(struct pz_replay *replay, struct pz_replayed_thread *thread, uint64_t word)
{
    uint32_t event = pz_wide_of(word) & 0xff;
    uint64_t increase = pz_wide_of(word) >> 8;
    if (event >= replay->catalog->events)
        return;
    pz_call_count(replay, thread, event, increase);
    if (replay->sink->count)
        replay->out_of_memory |= !replay->sink->count(replay->sink, thread, event, increase);
}

static void take_sources(struct pz_replay *replay, struct pz_replayed_thread *thread,
                         const uint8_t *sources, size_t count)
{
    /* Every chunk states its sources, so this also ends a span whose PZ_POLLED has been lost. */
    pz_unpolled_end(replay, thread);
    uint64_t was_missing = thread->missing;
    thread->missing = 0;
    for (uint32_t event = 0; event < replay->catalog->events; event++) {
        thread->sources[event] = event < count ? sources[event] : PZ_SOURCE_MISSING;
        if (thread->sources[event] == PZ_SOURCE_MISSING)
            thread->missing |= UINT64_C(1) << event;
        else
            thread->known_sources[event] = thread->sources[event];
    }
    /* The calls that are open lack the start of an event that has just got a source. */
    pz_call_mark_missing(replay, thread, was_missing & ~thread->missing);
}

static void take_name(struct pz_replay *replay, struct pz_replayed_thread *thread, const void *text,
                      size_t size)
{
    thread->name.count = 0;
    char *name = pz_vector_extend(&thread->name, 1, size);
    if (name)
        memcpy(name, text, size);
    else
        replay->out_of_memory = true;
}

void pz_records_describe(struct pz_replay *replay, struct pz_replayed_thread *thread,
                         const uint64_t *record)
{
    size_t bytes = pz_min(pz_arg_of(*record), (pz_words_of(*record) - 1) * 8);
    if (pz_kind_of(*record) == PZ_SOURCES)
        take_sources(replay, thread, (const uint8_t *)(record + 1), bytes);
    else if (pz_kind_of(*record) == PZ_THREAD_NAME)
        take_name(replay, thread, record + 1, bytes);
    else if (pz_kind_of(*record) == PZ_INTERVAL)
        pz_queues_hold(replay, thread, record);
}

/* A queue's zones are placed and sorted among the earlier ones, which a part does not have. */
static void take_interval(struct pz_replay *replay, const uint64_t *record)
{
    if (replay->part)
        replay->part->is_inexact = true;
    else if (pz_kind_of(*record) == PZ_INTERVAL)
        pz_queues_add(replay, record);
    else
        pz_queues_end(replay, record);
}

/* The first frame after a pause ends no other, so it takes the place of the last one before. */
static void count_frame(struct pz_replay *replay, const struct pz_replayed_thread *thread,
                        uint64_t word)
{
    /* A part cannot tell whether there was a frame before its own. */
    if (pz_arg_of(word) && !replay->frames && replay->part)
        replay->part->is_inexact = true;
    bool follows_pause = pz_arg_of(word) && replay->frames;
    if (thread->now_ns >= replay->window.from_ns && thread->now_ns <= replay->window.to_ns &&
        !follows_pause)
        replay->frames++;
}

/* Plays a record that play_begins_and_ends() does not. Returns false if it has to wait. A record
 * that is too short for its kind, or of an unknown kind, is skipped. */
static bool play_other(struct pz_replay *replay, struct pz_replayed_thread *thread,
                       struct pz_records *records, size_t words, bool may_wait)
{
    uint64_t word = *records->at;
    const void *payload = records->at + 1;
    size_t payload_bytes = (words - 1) * 8;
    switch (pz_kind_of(word)) {
    case PZ_END: /* Its zone is not that of the innermost call. */
        thread->now_ns += pz_b_of(word);
        if (!leave_unlisted(replay, thread))
            lose_track(replay, thread);
        break;
    case PZ_SUSPEND:
        thread->now_ns += pz_b_of(word);
        if (thread->top->state.id)
            pz_call_suspend(replay, thread, pz_a_of(word));
        else if (!leave_unlisted(replay, thread))
            lose_track(replay, thread);
        break;
    case PZ_RESUMED:
        if (payload_bytes < sizeof(struct pz_call_record))
            break;
        return resume(replay, thread, records, words, may_wait);
    case PZ_END_PARKED:
        if (payload_bytes < sizeof(struct pz_parked_end_record))
            break;
        return end_parked(replay, thread, payload, may_wait);
    case PZ_ADVANCE:
        thread->now_ns += pz_wide_of(word);
        break;
    case PZ_CPU:
        thread->cpu_record = word;
        break;
    case PZ_COUNTER:
        take_count(replay, thread, word);
        break;
    case PZ_GAP:
        if (pz_a_of(word) < PZ_MAX_EVENTS)
            pz_call_mark_missing(replay, thread, UINT64_C(1) << pz_a_of(word));
        break;
    case PZ_UNPOLLED:
        pz_unpolled_begin(replay, thread, *records);
        break;
    case PZ_POLLED:
        pz_unpolled_end(replay, thread);
        break;
    case PZ_SAMPLED:
        thread->top->state.flags |= PZ_CALL_SAMPLED;
        break;
    case PZ_OVERHEAD:
        pz_call_count(replay, thread, replay->catalog->events, pz_wide_of(word));
        break;
    case PZ_OUTCOME:
        thread->outcome = word;
        break;
    case PZ_THREAD_EXIT:
        thread->exited = true;
        break;
    case PZ_SOURCES:
    case PZ_THREAD_NAME:
        pz_records_describe(replay, thread, records->at);
        break;
    case PZ_TAG:
    case PZ_COUNT:
    case PZ_ATTR:
        if (pz_is_valid_value(records->at))
            take_value(replay, thread, records->at);
        break;
    case PZ_TASK:
        if (pz_is_valid_task(records->at))
            take_task(replay, thread, records->at);
        break;
    case PZ_ALLOCATION:
        if (replay->sink->sample && pz_allocation_in(records->at))
            replay->out_of_memory |= !replay->sink->sample(replay->sink, thread, records->at);
        break;
    case PZ_FRAME:
        count_frame(replay, thread, *records->at);
        replay->frame_id = records->id;
        break;
    case PZ_INTERVAL:
    case PZ_INTERVAL_END:
        take_interval(replay, records->at);
        break;
    case PZ_UNWATCHED:
        thread->top->state.flags |= PZ_CALL_UNSEEN;
        if (pz_a_of(word) & 1)
            thread->top->state.flags |= PZ_CALL_MAY_YIELD;
        break;
    case PZ_SAMPLED_TASK:
        thread->sampled_task = pz_sampled_task_of(word);
        break;
    }
    return true;
}

/* Whether the PZ_BEGIN of a word is followed at once by its PZ_END. */
static bool is_leaf(const uint64_t *at, const uint64_t *end, uint32_t zone)
{
    return end - at >= 2 && (uint32_t)at[0] == pz_short(PZ_BEGIN, zone, 0) &&
           (uint32_t)at[1] == pz_short(PZ_END, zone, 0);
}

/* Whether the thread's next leaves would all be shown, and would end by the fast path. No block has
 * enough probes to take the time past the limit here. */
static bool takes_leaves(const struct pz_replay *replay, const struct pz_replayed_thread *thread)
{
    return replay->sink->leaves && !replay->chosen && !thread->outcome &&
           !(thread->missing | replay->catalog->sampled_events) &&
           thread->now_ns >= replay->window.from_ns && thread->now_ns <= INT64_MAX &&
           replay->window.to_ns == UINT64_MAX;
}

/* Adds the time of some calls that are never put on the stack, and of the gaps before them. */
static void pass_time(struct pz_replayed_thread *thread, uint64_t between_ns, uint64_t inside_ns)
{
    struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
    if (!enclosing->open_children)
        enclosing->state.covered_ns += inside_ns;
    thread->now_ns += between_ns + inside_ns;
}

/* Plays the leaves of one zone that start here, and returns how many words they are. */
static size_t play_leaves(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          const uint64_t *at, const uint64_t *end, uint64_t id)
{
    struct pz_leaves leaves = {pz_a_of(*at), at, 0, id, thread->now_ns + pz_b_of(*at)};
    uint64_t inside_ns = 0, between_ns = 0;
    for (; is_leaf(at, end, leaves.zone); at += 2) {
        between_ns += pz_b_of(at[0]);
        inside_ns += pz_b_of(at[1]);
        leaves.count++;
    }
    pass_time(thread, between_ns, inside_ns);
    const struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
    const struct pz_replayed_call *parent =
        enclosing->state.flags & PZ_CALL_HIDDEN ? NULL : enclosing;
    replay->out_of_memory |= !replay->sink->leaves(replay->sink, thread, parent, leaves);
    return 2 * leaves.count;
}

/* The number of words of the call that begins here, or 0 if it has more in it than tags. */
static size_t words_of_bare_call(const struct pz_replay *replay, struct pz_records records)
{
    const uint64_t *begin = records.at, *record;
    uint32_t zone = pz_a_of(*begin);
    if (pz_kind_of(*begin) != PZ_BEGIN || pz_is_task_zone(replay->catalog, zone) ||
        (replay->catalog->hides && pz_is_omitted(replay, zone)))
        return 0;
    pz_records_skip(&records, 1);
    while (pz_records_next(&records, &record)) {
        if (pz_kind_of(*record) == PZ_END && pz_a_of(*record) == zone)
            return (size_t)(records.at - begin);
        if (pz_kind_of(*record) != PZ_TAG)
            break;
    }
    return 0;
}

/* Passes over the next calls for as long as the sink's `wanted` allows it, and returns how many
 * words they are. All that remains of them is their time. */
static size_t pass_over_calls(struct pz_replay *replay, struct pz_replayed_thread *thread,
                              struct pz_records records)
{
    const struct pz_sink *sink = replay->sink;
    struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
    if (sink->wants_children && (pz_ids_contain(sink->wanted, enclosing->state.id) ||
                                 pz_ids_contain(sink->wanted, pz_spawner_of(thread))))
        return 0;

    const uint64_t *first = records.at;
    const uint8_t *wanted_bits = pz_ids_bits(sink->wanted, records.id);
    uint64_t inside_ns = 0, between_ns = 0;
    while (records.at < records.end && !pz_bits_contain(wanted_bits, records.id)) {
        size_t words = words_of_bare_call(replay, records);
        if (!words)
            break;
        between_ns += pz_b_of(records.at[0]);
        inside_ns += pz_b_of(records.at[words - 1]);
        pz_records_skip(&records, words);
    }
    pass_time(thread, between_ns, inside_ns);
    return (size_t)(records.at - first);
}

/* Plays records for as long as they begin a call or end the innermost one, as nearly all do. */
static void play_begins_and_ends(struct pz_replay *replay, struct pz_replayed_thread *thread,
                                 struct pz_records *records)
{
    const uint64_t *at = records->at;
    const struct pz_catalog *catalog = replay->catalog;
    bool has_leaves = takes_leaves(replay, thread);
    bool may_pass_over = replay->sink->wanted && !thread->outcome;
    for (; at < records->end && !replay->out_of_memory; at++) {
        uint64_t word = *at, id = records->id + (size_t)(at - records->at);
        if (has_leaves && is_leaf(at, records->end, pz_a_of(word)) &&
            !(catalog->hides && pz_is_omitted(replay, pz_a_of(word)))) {
            at += play_leaves(replay, thread, at, records->end, id) - 1;
        } else if (pz_kind_of(word) == PZ_BEGIN) {
            struct pz_records rest = {at, records->end, id};
            size_t passed = may_pass_over ? pass_over_calls(replay, thread, rest) : 0;
            if (passed) {
                at += passed - 1;
                continue;
            }
            thread->now_ns += pz_b_of(word);
            pz_call_begin(replay, thread, pz_a_of(word), id, thread->now_ns, 0);
        } else if (pz_kind_of(word) == PZ_END && thread->top->state.zone == pz_a_of(word)) {
            thread->now_ns += pz_b_of(word);
            pz_call_end(replay, thread);
        } else {
            break;
        }
    }
    pz_records_skip(records, (size_t)(at - records->at));
}

bool pz_records_play(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     struct pz_records *records, bool may_wait)
{
    while (!thread->lost) {
        play_begins_and_ends(replay, thread, records);
        size_t words = pz_records_peek(records);
        if (!words || pz_kind_of(*records->at) == PZ_CHUNK || replay->out_of_memory)
            break;
        if (!play_other(replay, thread, records, words, may_wait))
            return false;
        pz_records_skip(records, words);
    }
    return true;
}
