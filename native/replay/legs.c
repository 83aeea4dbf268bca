/* Notes each time that a chosen call begins, is suspended or is resumed. */

#include "replay/legs.h"

#include "replay/off_cpu.h"

/* A thread that was off its CPU for less than this may only have been interrupted. */
enum { SHORTEST_WAIT_NS = 30000 };

/* News of an ended task or of input reaches the task that awaits it within so many turns. */
enum { TURNS_TO_RESUME = 3 };

/* A thread's `item`. Counts come just before the probe that ends the interval in which they fell.
 */
struct thread_state {
    struct pz_thread_clocks clocks; /* as of the start of the interval */
    uint64_t from_ns;
    struct pz_off_cpu off_cpu; /* in the interval */
    bool is_in_step; /* A wait in the interval blocked the event loop, which was not idle. */
    uint64_t turns_ns[TURNS_TO_RESUME + 1]; /* when its loop's last turns began, latest first */
};

static void end_interval(struct thread_state *state, uint64_t now_ns)
{
    struct pz_off_cpu off_cpu = state->off_cpu;
    uint64_t preemptions = pz_preemptions_in(off_cpu);
    uint64_t waited_ns = pz_sub_or_zero(off_cpu.ns, off_cpu.preempted_ns);
    if (waited_ns >= SHORTEST_WAIT_NS && !state->is_in_step) {
        /* Of the interval's waits for a CPU, only one can have come after its last wake-up. */
        state->clocks.waking_ns = preemptions ? off_cpu.preempted_ns / preemptions : 0;
        state->clocks.ready_ns =
            pz_min(state->from_ns + off_cpu.ns - state->clocks.waking_ns, now_ns);
    }
    state->clocks.off_cpu_ns += off_cpu.ns;
    state->clocks.preempted_ns += off_cpu.preempted_ns;
    state->clocks.preemptions += preemptions;
    state->from_ns = now_ns;
    state->off_cpu = (struct pz_off_cpu){0};
}

/* Finds or makes a thread's state. Returns NULL if memory runs out. */
static struct thread_state *state_of(struct pz_legs *legs, struct pz_replayed_thread *thread)
{
    if (!thread->item) {
        thread->item = pz_pool_take(&legs->threads);
        if (thread->item)
            memset(thread->item, 0, sizeof(struct thread_state));
    }
    return thread->item;
}

/* A loop runs a task once in a turn, so a call that runs again has begun a new one. A call's `item`
 * is when it last began to run. */
static bool note_resumption(struct pz_legs *legs, struct pz_replayed_thread *thread)
{
    struct thread_state *state = state_of(legs, thread);
    if (!state)
        return false;
    struct pz_replayed_call *call = thread->top;
    if (call->state.suspension == PZ_AWAITS && (uintptr_t)call->item >= state->turns_ns[0]) {
        memmove(state->turns_ns + 1, state->turns_ns, TURNS_TO_RESUME * sizeof *state->turns_ns);
        state->turns_ns[0] = thread->now_ns;
    }
    call->item = (void *)(uintptr_t)thread->now_ns;
    return true;
}

/* Whether a running call is in a step of an event loop, rather than around one. Its `notes` are set
 * if it began in a coroutine. */
static bool is_in_step(const struct pz_replayed_call *call)
{
    bool has_awaited = call->state.steps && call->state.suspension == PZ_AWAITS;
    return (has_awaited || call->notes) && !(call->state.flags & PZ_CALL_UNSEEN);
}

static bool count(struct pz_sink *sink, struct pz_replayed_thread *thread, uint32_t event,
                  uint64_t increase)
{
    struct pz_legs *legs = (struct pz_legs *)sink;
    struct thread_state *state = state_of(legs, thread);
    if (!state)
        return false;
    if (state->from_ns != thread->now_ns)
        end_interval(state, thread->now_ns);
    state->is_in_step = is_in_step(thread->top);
    pz_off_cpu_count(&state->off_cpu, legs->catalog, event, increase);
    return true;
}

static struct pz_thread_clocks clocks_of(const struct pz_legs *legs,
                                         const struct pz_replayed_thread *thread)
{
    struct pz_thread_clocks clocks = {0};
    if (!thread || pz_is_queue(thread->index) ||
        !(legs->catalog->off_cpu_events & ~thread->missing))
        return clocks;
    struct thread_state *state = thread->item;
    if (state) {
        end_interval(state, thread->now_ns);
        clocks = state->clocks;
        if (clocks.ready_ns < state->turns_ns[TURNS_TO_RESUME]) {
            clocks.ready_ns = state->turns_ns[TURNS_TO_RESUME];
            clocks.waking_ns = 0;
        }
    }
    clocks.is_known = true;
    return clocks;
}

/* Returns false if memory runs out. */
static bool push(struct pz_legs *legs, struct pz_leg leg, struct pz_thread_clocks at_start)
{
    struct pz_leg *place = pz_vector_push(&legs->legs, struct pz_leg);
    if (!place)
        return false;
    *place = leg;
    if (!legs->has_clocks)
        return true;
    struct pz_thread_clocks *clocks = pz_vector_push(&legs->clocks, struct pz_thread_clocks);
    if (clocks)
        *clocks = at_start;
    return clocks != NULL;
}

/* Adds the leg if its call is a chosen one. `thread` is NULL unless the leg begins now on that
 * thread. */
static bool add(struct pz_sink *sink, const struct pz_replayed_thread *thread, struct pz_leg leg)
{
    struct pz_legs *legs = (struct pz_legs *)sink;
    if (!pz_ids_contain(&legs->calls, leg.call))
        return true;
    return push(legs, leg, clocks_of(legs, legs->has_clocks ? thread : NULL));
}

static bool add_now(struct pz_sink *sink, const struct pz_replayed_thread *thread,
                    const struct pz_replayed_call *call, enum pz_leg_kind kind)
{
    return add(
        sink, thread,
        (struct pz_leg){call->state.id, thread->now_ns, thread->index, thread->sampled_task, kind});
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    call->item = (void *)(uintptr_t)thread->now_ns;
    /* pz_task_number() in format/task_table.h makes a coroutine's number odd. */
    call->notes = thread->sampled_task & 1 ? call : NULL;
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
    struct pz_legs *legs = (struct pz_legs *)sink;
    if (call != thread->top)
        return add_now(sink, thread, call, kind_of_pause(&call->state));
    if (legs->has_clocks && !note_resumption(legs, thread))
        return false;
    return add_now(sink, thread, call, PZ_LEG_RUNS);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_leg leg = {.call = call->state.id, .kind = PZ_LEG_UNKNOWN};
    if (call->state.flags & (PZ_CALL_BROKEN | PZ_CALL_MAY_YIELD))
        return add(sink, NULL, leg);
    if (!((struct pz_legs *)sink)->has_clocks || result->status == PZ_UNFINISHED)
        return true;
    leg.kind = PZ_LEG_ENDED;
    leg.from_ns = call->state.start_ns + result->duration_ns;
    leg.thread = thread ? thread->index : call->state.thread;
    return add(sink, thread, leg);
}

/* A service's history keeps a call's legs. A size limit keeps its task, but not its steps. */
static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_legs *legs = (struct pz_legs *)sink;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row || !pz_ids_contain(&legs->calls, (uint64_t)row->call_id))
        return true;
    bool has_legs = false;
    for (const struct pz_kept_leg *kept; (kept = pz_next_kept_leg(&values));) {
        has_legs = true;
        struct pz_leg leg = {(uint64_t)row->call_id, kept->from_ns, kept->thread,
                             kept->sampled_task, kept->kind};
        if ((legs->has_clocks || leg.kind != PZ_LEG_ENDED) && !push(legs, leg, kept->clocks))
            return false;
    }
    if (has_legs)
        return true;
    return add(sink, NULL,
               (struct pz_leg){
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
    call->item = NULL;
    return add(sink, NULL,
               (struct pz_leg){
                   .call = call->state.id,
                   .from_ns = call->state.start_ns,
                   .thread = call->state.thread,
                   .sampled_task = call->sampled_task,
                   .kind = call->state.steps ? PZ_LEG_IN_TASK : PZ_LEG_RUNS,
               });
}

void pz_legs_init(struct pz_legs *legs, const struct pz_catalog *catalog, bool with_clocks)
{
    *legs = (struct pz_legs){.sink = {.begin = begin,
                                      .end = end,
                                      .restore = restore,
                                      .restore_open_call = restore_open_call,
                                      .stepped = stepped,
                                      .count = with_clocks ? count : NULL,
                                      .wanted = &legs->calls},
                             .catalog = catalog,
                             .has_clocks = with_clocks,
                             .threads = {.item_bytes = sizeof(struct thread_state)}};
}

void pz_legs_free(struct pz_legs *legs)
{
    pz_ids_free(&legs->calls);
    pz_vector_free(&legs->legs);
    pz_vector_free(&legs->clocks);
    pz_pool_free(&legs->threads);
}
