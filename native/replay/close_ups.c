/* Offers each call, as it ends, to the close-ups that it is a member of or overlaps. A call's
 * `item` is the state of its owner, or NULL. Its `notes` are set if it is outermost in its task. */

#include "replay/close_ups.h"

/* This stands for the duration of a call that did not finish. No start can make it overflow. */
static const uint64_t ENDLESS_NS = (uint64_t)1 << 62;

/* Keeps the calls with the highest scores, and counts them all. */
struct shortlist {
    struct pz_vector calls; /* pz_close_up_call; up to twice as many as are wanted */
    uint64_t offered;
    uint64_t least_score; /* A call with less has no chance. */
};

struct state {
    const struct pz_close_up *close_up;
    struct state *outer; /* the owner of the call around its own */
    uint64_t remembered; /* how many of its members were put in `owners` in case they spawn */
    struct shortlist members, others;
};

/* The close-ups that have one `least_ns`. */
struct group {
    const struct pz_close_up *list;
    struct state *states;
    size_t count;
    size_t hint; /* where the last search ended */
};

/* What is needed of a call that has ended. */
struct ended {
    uint64_t id, start_ns, duration_ns, active_ns, self_ns;
    uint32_t zone;
    bool is_outermost;
};

/* A call from a snapshot. It has either ended or is `open`. */
struct old_call {
    struct ended ended;
    uint64_t above; /* the id of its parent or spawner */
    struct pz_replayed_call *open;
};

/* ---- Shortlists ---- */

static int best_first(const void *left, const void *right)
{
    const struct pz_close_up_call *a = left, *b = right;
    if (a->score != b->score)
        return pz_compare_numbers(b->score, a->score);
    return pz_compare_numbers(a->id, b->id);
}

static void trim(struct shortlist *list, uint64_t most)
{
    struct pz_close_up_call *calls = list->calls.items;
    if (list->calls.count)
        qsort(calls, list->calls.count, sizeof *calls, best_first);
    if (list->calls.count > most) {
        list->least_score = calls[most].score + 1;
        list->calls.count = most;
    }
}

static inline bool offer(struct shortlist *list, uint64_t most, const struct ended *call,
                         uint64_t score)
{
    list->offered++;
    if (score < list->least_score)
        return true;
    struct pz_close_up_call *place = pz_vector_push(&list->calls, struct pz_close_up_call);
    if (!place)
        return false;
    *place = (struct pz_close_up_call){.id = call->id, .score = score, .zone = call->zone};
    if (list->calls.count > 2 * most)
        trim(list, most);
    return true;
}

/* ---- Owners ---- */

static bool is_within(const struct state *owner, const struct state *state)
{
    while (owner && owner != state)
        owner = owner->outer;
    return owner != NULL;
}

/* Finds the owner of a spawner, or of a snapshot's parent. */
static bool look_up(struct pz_close_ups *sink, uint64_t id, struct state **owner)
{
    *owner = id ? pz_map_get(&sink->owners, id) : NULL;
    if (*owner || !id)
        return true;
    if (pz_ids_contain(&sink->owned, id))
        sink->needs_replay = true;
    return pz_ids_add(&sink->spawners, id) && pz_ids_add(&sink->missed, id);
}

/* A call that has a close-up is its own owner. Any other inherits the owner of the call above. */
static struct state *owner_of(struct pz_close_ups *sink, uint64_t id, struct state *above)
{
    if (pz_likely(!pz_ids_contain(&sink->calls, id)))
        return above;
    struct state *own = pz_map_get(&sink->owners, id);
    /* In a damaged file a call can be inside itself. */
    if (above != own->outer && !is_within(above, own)) {
        own->outer = above;
        if (own->members.offered)
            sink->needs_replay = true;
    }
    return own;
}

/* Nothing says whether a call will spawn a task. So the first members of each close-up are all
 * remembered, and of a large family the spawners are found by one replay for the next. */
static bool remember(struct pz_close_ups *sink, uint64_t id, struct state *owner)
{
    bool is_spawner = pz_ids_contain(&sink->spawners, id);
    if (is_spawner && pz_ids_contain(&sink->missed, id))
        sink->needs_replay = true;
    if (is_spawner || owner->remembered++ < owner->close_up->most_members)
        return pz_map_put(&sink->owners, id, owner);
    return pz_ids_add(&sink->owned, id);
}

static bool begin(struct pz_sink *base, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_close_ups *sink = (struct pz_close_ups *)base;
    struct state *above = parent ? parent->item : NULL;
    if (!parent && !look_up(sink, pz_spawner_of(thread), &above))
        return false;
    call->item = owner_of(sink, call->state.id, above);
    if (!parent || pz_is_task_zone(sink->catalog, parent->state.zone))
        call->notes = call;
    return !call->item || !sink->catalog->task_zone || remember(sink, call->state.id, call->item);
}

/* ---- Calls that end ---- */

/* The index of the group's first close-up that ends after this time, or else their number. */
static size_t first_after(struct group *group, uint64_t time_ns)
{
    size_t at = group->hint;
    while (at && group->list[at - 1].max_to_ns > time_ns)
        at--;
    while (at < group->count && group->list[at].max_to_ns <= time_ns)
        at++;
    group->hint = at;
    return at;
}

/* A call that only waited tells least. An outermost call says what its task was for, and any other
 * is worth listing only for what it did itself. */
static uint64_t score_of(const struct pz_close_up *close_up, const struct ended *call,
                         uint64_t overlap_ns)
{
    if (close_up->wants_longest)
        return overlap_ns;
    uint64_t running_ns = pz_min(overlap_ns, call->active_ns);
    return call->is_outermost ? running_ns : pz_min(running_ns, call->self_ns);
}

static bool offer_to_group(struct group *group, const struct ended *call, const struct state *owner)
{
    uint64_t end_ns = call->start_ns + call->duration_ns;
    size_t at = first_after(group, call->start_ns);
    for (; at < group->count && group->list[at].from_ns < end_ns; at++) {
        const struct pz_close_up *close_up = &group->list[at];
        struct state *state = &group->states[at];
        uint64_t overlap_ns = pz_sub_or_zero(pz_min(end_ns, close_up->to_ns),
                                             pz_max(call->start_ns, close_up->from_ns));
        if (overlap_ns < close_up->least_ns || is_within(owner, state))
            continue;
        uint64_t score = score_of(close_up, call, overlap_ns);
        if (!offer(&state->others, close_up->most_others, call, score))
            return false;
    }
    return true;
}

static inline bool take(struct pz_close_ups *sink, const struct ended *call, struct state *owner)
{
    for (struct state *state = owner; state; state = state->outer) {
        uint64_t score = state->close_up->call == call->id ? ENDLESS_NS + 1 : call->duration_ns;
        if (!offer(&state->members, state->close_up->most_members, call, score))
            return false;
    }
    if (pz_is_task_zone(sink->catalog, call->zone))
        return true;
    struct group *groups = sink->groups.items;
    for (size_t at = 0; at < sink->groups.count; at++) {
        if (groups[at].list->least_ns > call->duration_ns)
            break;
        if (!offer_to_group(&groups[at], call, owner))
            return false;
    }
    return true;
}

static bool end(struct pz_sink *base, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    bool is_finished = result->status != PZ_UNFINISHED;
    struct ended ended = {
        .id = call->state.id,
        .start_ns = call->state.start_ns,
        .duration_ns = is_finished ? pz_min(result->duration_ns, ENDLESS_NS) : ENDLESS_NS,
        .active_ns = is_finished ? result->active_ns : ENDLESS_NS,
        .self_ns = is_finished ? result->self_ns : ENDLESS_NS,
        .zone = call->state.zone,
        .is_outermost = call->notes != NULL,
    };
    return take((struct pz_close_ups *)base, &ended, call->item);
}

/* ---- A snapshot ---- */

static bool add_old(struct pz_sink *base, struct old_call call)
{
    struct old_call *place = pz_vector_push(&((struct pz_close_ups *)base)->old, struct old_call);
    if (place)
        *place = call;
    return place != NULL;
}

/* A time of -1, which is unknown, becomes one that limits no score. */
static bool restore(struct pz_sink *base, const uint64_t *record, struct pz_records values)
{
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    bool has_parent = row->parent_id > 0;
    struct ended ended = {
        .id = (uint64_t)row->call_id,
        .start_ns = (uint64_t)row->start_ns,
        .duration_ns = pz_min((uint64_t)row->duration_ns, ENDLESS_NS),
        .active_ns = (uint64_t)row->active_ns,
        .self_ns = (uint64_t)row->self_ns,
        .zone = (uint32_t)row->zone,
        .is_outermost = !has_parent,
    };
    uint64_t above = has_parent ? (uint64_t)row->parent_id : pz_spawner_in(values);
    return add_old(base, (struct old_call){ended, above, NULL});
}

static bool restore_open_call(struct pz_sink *base, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    uint64_t parent_id = call->state.parent_id;
    call->item = NULL;
    call->notes = parent_id ? NULL : call;
    uint64_t above = parent_id ? parent_id : pz_spawner_in(values);
    return add_old(base, (struct old_call){{.id = call->state.id}, above, call});
}

static int by_id(const void *left, const void *right)
{
    const struct old_call *a = left, *b = right;
    return pz_compare_numbers(a->ended.id, b->ended.id);
}

static bool take_old(struct pz_close_ups *sink, const struct old_call *call)
{
    uint64_t id = call->ended.id;
    struct state *above;
    if (!look_up(sink, call->above, &above))
        return false;
    struct state *owner = owner_of(sink, id, above);
    if (owner && !(pz_ids_add(&sink->spawners, id) && remember(sink, id, owner)))
        return false;
    if (!call->open)
        return take(sink, &call->ended, owner);
    call->open->item = owner;
    return true;
}

/* A snapshot lists its calls in any order. A parent has the lower id, so sorting puts it first. */
static bool snapshot_loaded(struct pz_sink *base)
{
    struct pz_close_ups *sink = (struct pz_close_ups *)base;
    struct old_call *calls = sink->old.items;
    bool ok = true;
    if (calls)
        qsort(calls, sink->old.count, sizeof *calls, by_id);
    for (size_t at = 0; ok && at < sink->old.count; at++)
        ok = take_old(sink, &calls[at]);
    pz_vector_free(&sink->old);
    return ok;
}

/* ---- The whole ---- */

static bool add_to_group(struct pz_close_ups *sink, struct state *state)
{
    struct group *groups = sink->groups.items;
    struct group *last = groups ? &groups[sink->groups.count - 1] : NULL;
    if (!last || last->list->least_ns != state->close_up->least_ns) {
        last = pz_vector_push(&sink->groups, struct group);
        if (!last)
            return false;
        *last = (struct group){.list = state->close_up, .states = state};
    }
    last->count++;
    return true;
}

bool pz_close_ups_init(struct pz_close_ups *sink, const struct pz_catalog *catalog,
                       const struct pz_close_up *list, size_t count)
{
    *sink = (struct pz_close_ups){.sink = {.begin = begin,
                                           .end = end,
                                           .restore = restore,
                                           .restore_open_call = restore_open_call,
                                           .snapshot_loaded = snapshot_loaded},
                                  .catalog = catalog};
    struct state *states = pz_vector_extend(&sink->states, sizeof *states, count);
    if (!states)
        return false;
    for (size_t at = 0; at < count; at++)
        states[at] = (struct state){.close_up = &list[at]};
    for (size_t at = 0; at < count; at++) {
        uint64_t id = list[at].call;
        if (id && !(pz_ids_add(&sink->calls, id) && pz_map_put(&sink->owners, id, &states[at])))
            return false;
        if (!add_to_group(sink, &states[at]))
            return false;
    }
    return true;
}

void pz_close_ups_restart(struct pz_close_ups *sink)
{
    for (size_t at = 0; at < sink->states.count; at++) {
        struct state *state = &pz_vector_at(&sink->states, struct state, at);
        pz_vector_free(&state->members.calls);
        pz_vector_free(&state->others.calls);
        state->members = state->others = (struct shortlist){0};
        state->remembered = 0;
    }
    pz_vector_free(&sink->old);
    pz_ids_free(&sink->owned);
    pz_ids_free(&sink->missed);
    sink->needs_replay = false;
}

static bool report_list(struct shortlist *list, uint64_t most, size_t close_up, bool are_members,
                        struct pz_vector *calls)
{
    trim(list, most);
    for (size_t at = 0; at < list->calls.count; at++) {
        struct pz_close_up_call *call = pz_vector_push(calls, struct pz_close_up_call);
        if (!call)
            return false;
        *call = pz_vector_at(&list->calls, struct pz_close_up_call, at);
        call->close_up = close_up;
        call->is_member = are_members;
    }
    return true;
}

bool pz_close_ups_report(struct pz_close_ups *sink, struct pz_vector *tallies,
                         struct pz_vector *calls)
{
    for (size_t at = 0; at < sink->states.count; at++) {
        struct state *state = &pz_vector_at(&sink->states, struct state, at);
        struct pz_close_up_tally *tally = pz_vector_push(tallies, struct pz_close_up_tally);
        if (!tally)
            return false;
        *tally = (struct pz_close_up_tally){state->members.offered, state->others.offered, 0};
        for (const struct state *outer = state->outer; outer; outer = outer->outer)
            tally->level++;
        if (!report_list(&state->members, state->close_up->most_members, at, true, calls) ||
            !report_list(&state->others, state->close_up->most_others, at, false, calls))
            return false;
    }
    return true;
}

void pz_close_ups_free(struct pz_close_ups *sink)
{
    pz_close_ups_restart(sink);
    pz_vector_free(&sink->states);
    pz_vector_free(&sink->groups);
    pz_ids_free(&sink->calls);
    pz_ids_free(&sink->spawners);
    pz_map_free(&sink->owners);
}
