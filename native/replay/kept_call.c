/* Undoes row.h, and finds the rest of a call's state in its legs. */

#include "replay/kept_call.h"

#include "replay/row.h"

static uint64_t or_zero(int64_t value) { return (uint64_t)pz_max(value, 0); }

static void load_row(struct pz_kept_call *kept, const struct pz_catalog *catalog,
                     const struct pz_row_record *row)
{
    uint32_t flags = 0;
    if (row->self_ns < 0)
        flags = PZ_CALL_BROKEN;
    else if (row->active_ns < 0)
        flags = PZ_CALL_UNSEEN;
    kept->call = (struct pz_replayed_call){.state = {.id = (uint64_t)row->call_id,
                                                     .parent_id = or_zero(row->parent_id),
                                                     .thread = (uint64_t)row->thread,
                                                     .start_ns = (uint64_t)row->start_ns,
                                                     .zone = (uint32_t)row->zone & PZ_MAX_ID,
                                                     .flags = flags}};
    kept->result = (struct pz_call_result){.status = pz_min((uint32_t)row->status, PZ_UNFINISHED),
                                           .duration_ns = or_zero(row->duration_ns),
                                           .self_ns = or_zero(row->self_ns),
                                           .active_ns = or_zero(row->active_ns),
                                           .stall_ns = or_zero(row->stall_ns),
                                           .counts = kept->counts};
    const int64_t *values = (const int64_t *)(row + 1);
    for (uint32_t event = 0; event < catalog->events; event++) {
        kept->counts[event] = or_zero(values[event]);
        if (values[event] < 0)
            kept->result.missing |= UINT64_C(1) << event;
        else if (catalog->off_cpu_events >> event & 1)
            kept->counts[event] = pz_sub_or_zero(kept->result.active_ns, kept->counts[event]);
    }
}

static struct pz_thread_clocks clocks_between(const struct pz_kept_leg *first,
                                              const struct pz_kept_leg *last)
{
    const struct pz_thread_clocks *from = &first->clocks, *to = &last->clocks;
    if (!from->is_known || !to->is_known || first->thread != last->thread)
        return (struct pz_thread_clocks){0};
    return (struct pz_thread_clocks){.is_known = true,
                                     .off_cpu_ns = to->off_cpu_ns - from->off_cpu_ns,
                                     .preempted_ns = to->preempted_ns - from->preempted_ns,
                                     .preemptions = to->preemptions - from->preemptions};
}

bool pz_kept_call_load(struct pz_kept_call *kept, const struct pz_catalog *catalog,
                       const uint64_t *record, struct pz_records values)
{
    const struct pz_row_record *row = pz_payload(record, pz_row_bytes(catalog));
    if (!row)
        return false;
    load_row(kept, catalog, row);
    kept->meanwhile = (struct pz_thread_clocks){0};
    const struct pz_kept_leg *first = NULL, *previous = NULL;
    for (const struct pz_kept_leg *leg; (leg = pz_next_kept_leg(&values));) {
        if (leg->kind == PZ_LEG_UNKNOWN)
            continue;
        if (!first)
            first = leg;
        if (previous && previous->kind == PZ_LEG_YIELDED)
            kept->call.state.yielded_ns += pz_sub_or_zero(leg->from_ns, previous->from_ns);
        if (leg->kind == PZ_LEG_ENDED)
            kept->meanwhile = clocks_between(first, leg);
        else if (leg->kind != PZ_LEG_RUNS)
            kept->call.state.steps++;
        previous = leg;
    }
    return first != NULL;
}
