/* Traces the doubtful calls. A call's `item` is set if it is one. The functions that return a bool
 * return false if memory runs out, unless they ask a question. */

#include "replay/ancestry.h"

enum { LEAD_IN_GROWTH = 4 };

static bool is_of_interest(const struct pz_ancestry *ancestry, uint64_t id, uint64_t from_ns,
                           uint64_t to_ns)
{
    const struct pz_interest *interest = ancestry->skipping->interest;
    return (interest->calls && pz_ids_contain(interest->calls, id)) ||
           pz_spans_overlap(interest, from_ns, to_ns) ||
           pz_ids_contain(&ancestry->skipping->traced, id);
}

static bool trace(struct pz_ancestry *ancestry, uint64_t id)
{
    ancestry->has_doubts = true;
    return pz_ids_add(&ancestry->skipping->traced, id);
}

/* The call that one which begins on top of `call` is inside, if they are of the same task. */
static const struct pz_replayed_call *past_omitted(const struct pz_replayed_call *call)
{
    while (call->state.flags & PZ_CALL_OMITTED)
        call = call->below;
    return call;
}

static bool trace_stack(struct pz_ancestry *ancestry, const struct pz_replayed_call *call)
{
    const struct pz_replayed_call *next = past_omitted(call->below);
    if (next->state.task == PZ_UNKNOWN_TASK && next->state.steps)
        ancestry->lacks_lead_in = true;
    for (; call->below; call = call->below)
        if (!trace(ancestry, call->state.id))
            return false;
    return true;
}

/* A task's spawner may have ended long ago, and is never made up. */
static bool trace_spawner(struct pz_ancestry *ancestry, uint64_t spawner)
{
    if (!spawner || pz_ids_contain(&ancestry->sure, spawner) ||
        pz_ids_contain(&ancestry->skipping->traced, spawner))
        return true;
    return trace(ancestry, spawner);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_ancestry *ancestry = (struct pz_ancestry *)sink;
    const struct pz_call_state *state = &call->state;
    bool is_doubtful = state->flags & PZ_CALL_MADE_UP || (parent && parent->item) ||
                       past_omitted(call->below)->state.task == PZ_UNKNOWN_TASK;
    call->item = is_doubtful ? call : NULL;
    bool has_tasks = ancestry->skipping->reader->catalog.task_zone || pz_spawner_of(thread);
    if (!(is_doubtful || has_tasks) ||
        !is_of_interest(ancestry, state->id, state->start_ns, state->start_ns))
        return true;
    if (!is_doubtful)
        return pz_ids_add(&ancestry->sure, state->id) &&
               trace_spawner(ancestry, pz_spawner_of(thread));
    return trace_stack(ancestry, call) && trace_spawner(ancestry, pz_spawner_of(thread));
}

/* This is for a call that began before a span, and went on into it. */
static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_ancestry *ancestry = (struct pz_ancestry *)sink;
    const struct pz_call_state *state = &call->state;
    if (!call->item || !is_of_interest(ancestry, state->id, state->start_ns,
                                       state->start_ns + result->duration_ns))
        return true;
    return trace(ancestry, state->id);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)sink, (void)node, (void)values;
    call->item = NULL;
    return true;
}

void pz_ancestry_init(struct pz_ancestry *ancestry, struct pz_skipping *skipping)
{
    *ancestry = (struct pz_ancestry){
        .sink = {.begin = begin, .end = end, .restore_open_call = restore_open_call},
        .skipping = skipping};
}

bool pz_ancestry_needs_replay(struct pz_ancestry *ancestry)
{
    bool has_doubts = ancestry->has_doubts;
    if (ancestry->lacks_lead_in)
        ancestry->skipping->lead_in = pz_max(ancestry->skipping->lead_in * LEAD_IN_GROWTH, 1);
    ancestry->has_doubts = ancestry->lacks_lead_in = false;
    return has_doubts;
}

void pz_ancestry_free(struct pz_ancestry *ancestry) { pz_ids_free(&ancestry->sure); }
