/* Adds each call, as it ends, to a run of every span that it overlaps. */

#include "replay/runs.h"

#include "replay/off_cpu.h"

enum { FIRST_SWEEP_AT = 1 << 14 };

static uint64_t key_of(uint64_t span, uint64_t thread, uint64_t zone)
{
    return span << 48 ^ thread << 24 ^ zone;
}

static bool is_large(const struct pz_runs *runs, const struct pz_run *run)
{
    const struct pz_run_span *span = &runs->spans[run->span];
    uint64_t late_ns =
        run->late_to_ns ? span->times.to_ns - pz_max(run->late_from_ns, span->times.from_ns) : 0;
    return pz_max(run->covered_ns, late_ns) >= span->least_ns;
}

/* Drops the small runs. Unless the replay is over, one stays until its thread has left its span. */
static void drop_small_runs(struct pz_runs *runs, bool is_over)
{
    size_t kept = 0;
    for (size_t at = 0; at < runs->runs.count; at++) {
        struct pz_run run = pz_vector_at(&runs->runs, struct pz_run, at);
        uint64_t reached_ns = (uintptr_t)pz_map_get(&runs->reached, run.thread);
        bool may_grow = !is_over && reached_ns <= runs->spans[run.span].times.to_ns;
        if (may_grow || is_large(runs, &run))
            pz_vector_at(&runs->runs, struct pz_run, kept++) = run;
    }
    runs->runs.count = kept;
}

/* Keeps the memory in step with the runs that will be of use. Returns false if it runs out. */
static bool sweep(struct pz_runs *runs)
{
    drop_small_runs(runs, false);
    runs->sweep_at = pz_max(runs->sweep_at, 2 * runs->runs.count);
    pz_map_free(&runs->numbers);
    for (size_t at = 0; at < runs->runs.count; at++) {
        const struct pz_run *run = &pz_vector_at(&runs->runs, struct pz_run, at);
        if (!pz_map_put(&runs->numbers, key_of(run->span, run->thread, run->zone),
                        (void *)(at + 1)))
            return false;
    }
    return true;
}

/* Finds or adds a run. Returns NULL if memory runs out. */
static struct pz_run *run_of(struct pz_runs *runs, size_t span, const struct pz_call_state *call)
{
    uint64_t key = key_of(span, call->thread, call->zone);
    uintptr_t number = (uintptr_t)pz_map_get(&runs->numbers, key);
    if (number)
        return &pz_vector_at(&runs->runs, struct pz_run, number - 1);
    if (runs->runs.count >= runs->sweep_at && !sweep(runs))
        return NULL;
    struct pz_run *run = pz_vector_push(&runs->runs, struct pz_run);
    if (!run)
        return NULL;
    *run = (struct pz_run){.span = span, .thread = call->thread, .zone = call->zone};
    return pz_map_put(&runs->numbers, key, (void *)runs->runs.count) ? run : NULL;
}

static void add_time_off_cpu(const struct pz_catalog *catalog, struct pz_run *run,
                             const struct pz_replayed_call *call,
                             const struct pz_call_result *result)
{
    if (!(catalog->off_cpu_events & ~result->missing) || call->state.flags & PZ_CALL_MADE_UP) {
        run->blocked_ns += result->duration_ns;
        return;
    }
    struct pz_off_cpu off_cpu = {0};
    for (uint32_t event = 0; result->counts && event < catalog->events; event++)
        pz_off_cpu_count(&off_cpu, catalog, event, result->counts[event]);
    run->preempted_ns += off_cpu.preempted_ns;
    run->blocked_ns += pz_sub_or_zero(off_cpu.ns, off_cpu.preempted_ns) +
                       pz_sub_or_zero(result->duration_ns, result->active_ns);
}

static void add_call(struct pz_run *run, const struct pz_run_span *span,
                     const struct pz_call_state *call, uint64_t duration_ns)
{
    uint64_t end_ns = call->start_ns + duration_ns;
    if (run->calls && call->start_ns <= run->from_ns) {
        /* The zone is recursive, and this call is around all the others. */
        *run = (struct pz_run){.span = run->span, .thread = run->thread, .zone = run->zone};
    }
    if (!run->calls++)
        run->from_ns = call->start_ns;
    run->to_ns = end_ns;
    run->covered_ns += end_ns - pz_max(call->start_ns, span->times.from_ns);
    run->total_ns += duration_ns;
    run->last_id = call->id;
    if (duration_ns >= run->longest_ns) {
        run->longest_id = call->id;
        run->longest_ns = duration_ns;
    }
    if (duration_ns >= run->longest_ns / 2)
        run->long_to_ns = end_ns;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_runs *runs = (struct pz_runs *)sink;
    const struct pz_call_state *state = &call->state;
    uint64_t end_ns = state->start_ns + result->duration_ns;
    size_t first = pz_first_span_after(runs->spans, sizeof *runs->spans, runs->span_count,
                                       &runs->span_hint, state->start_ns);
    if (first == runs->span_count || runs->spans[first].times.from_ns >= end_ns)
        return true;
    /* One that is set aside or broken may only seem to end, where blocks were skipped or lost. */
    bool has_ended =
        result->status != PZ_UNFINISHED && !(state->flags & (PZ_CALL_SET_ASIDE | PZ_CALL_BROKEN));
    if (!has_ended || !pz_map_get(&runs->zones, state->zone))
        return true;

    for (size_t at = first; at < runs->span_count && runs->spans[at].times.from_ns < end_ns; at++) {
        const struct pz_run_span *span = &runs->spans[at];
        /* A call that goes on for long after a span has nothing to do with its end. */
        if (span->times.to_ns <= state->start_ns ||
            (state->start_ns < span->times.from_ns && end_ns > span->times.to_ns &&
             end_ns - span->times.to_ns > span->times.to_ns - span->times.from_ns))
            continue;
        struct pz_run *run = run_of(runs, at, state);
        if (!run)
            return false;
        if (end_ns <= span->times.to_ns) {
            add_call(run, span, state, result->duration_ns);
            add_time_off_cpu(runs->catalog, run, call, result);
        } else {
            run->late_from_ns = state->start_ns;
            run->late_to_ns = end_ns;
        }
    }
    return pz_map_put(&runs->reached, state->thread, (void *)(uintptr_t)end_ns);
}

void pz_runs_init(struct pz_runs *runs, const struct pz_catalog *catalog)
{
    *runs = (struct pz_runs){.sink = {.begin = pz_sink_ignore_begin, .end = end},
                             .catalog = catalog,
                             .sweep_at = FIRST_SWEEP_AT};
}

void pz_runs_finish(struct pz_runs *runs) { drop_small_runs(runs, true); }

void pz_runs_free(struct pz_runs *runs)
{
    pz_map_free(&runs->zones);
    pz_vector_free(&runs->runs);
    pz_map_free(&runs->numbers);
    pz_map_free(&runs->reached);
}
