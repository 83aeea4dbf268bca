/* Notes each time that a chosen call begins, is suspended or is resumed. */

#include "replay/legs.h"

/* Adds the leg if its call is a chosen one. Returns false if memory runs out. */
static bool add(struct pz_sink *sink, struct pz_leg leg)
{
    struct pz_legs *legs = (struct pz_legs *)sink;
    if (!pz_ids_contain(&legs->calls, leg.call))
        return true;
    struct pz_leg *place = pz_vector_push(&legs->legs, struct pz_leg);
    if (place)
        *place = leg;
    return place != NULL;
}

static bool add_now(struct pz_sink *sink, const struct pz_replayed_thread *thread,
                    const struct pz_replayed_call *call, enum pz_leg_kind kind)
{
    return add(sink, (struct pz_leg){call->state.id, thread->now_ns, thread->index,
                                     thread->sampled_task, kind});
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    return add_now(sink, thread, call, PZ_LEG_RUNS);
}

static enum pz_leg_kind kind_of_pause(const struct pz_call_state *call)
{
    if (call->suspension == PZ_AWAITS)
        return PZ_LEG_AWAITS;
    return call->suspension == PZ_YIELDS ? PZ_LEG_YIELDED : PZ_LEG_IN_TASK;
}

static bool stepped(struct pz_sink *sink, struct pz_replayed_thread *thread,
                    const struct pz_replayed_call *call)
{
    return add_now(sink, thread, call,
                   call == thread->top ? PZ_LEG_RUNS : kind_of_pause(&call->state));
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread, (void)result;
    if (!(call->state.flags & (PZ_CALL_BROKEN | PZ_CALL_MAY_YIELD)))
        return true;
    return add(sink, (struct pz_leg){.call = call->state.id, .kind = PZ_LEG_UNKNOWN});
}

/* A snapshot keeps a call's task, but not its steps. */
static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    (void)values;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    return add(sink, (struct pz_leg){
                         .call = (uint64_t)row->call_id,
                         .from_ns = (uint64_t)row->start_ns,
                         .thread = (uint64_t)row->thread,
                         .sampled_task = pz_arg_of(*record),
                         .kind = row->active_ns == row->duration_ns ? PZ_LEG_RUNS : PZ_LEG_IN_TASK,
                     });
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node, (void)values;
    return add(sink, (struct pz_leg){
                         .call = call->state.id,
                         .from_ns = call->state.start_ns,
                         .thread = call->state.thread,
                         .sampled_task = call->sampled_task,
                         .kind = call->state.steps ? PZ_LEG_IN_TASK : PZ_LEG_RUNS,
                     });
}

void pz_legs_init(struct pz_legs *legs)
{
    *legs = (struct pz_legs){.sink = {.begin = begin,
                                      .end = end,
                                      .restore = restore,
                                      .restore_open_call = restore_open_call,
                                      .stepped = stepped}};
}

void pz_legs_free(struct pz_legs *legs)
{
    pz_ids_free(&legs->calls);
    pz_vector_free(&legs->legs);
}
