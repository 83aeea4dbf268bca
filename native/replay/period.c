/* Decides for each call whether it is in a period. */

#include "replay/period.h"

static bool set(struct pz_period *period, struct pz_ids *ids, uint64_t id, bool is_member)
{
    if (pz_ids_contain(ids, id) == is_member)
        return true;
    period->has_changed = true;
    if (is_member)
        return pz_ids_add(ids, id);
    pz_ids_remove(ids, id);
    return true;
}

/* `above` is the call's parent, or else its spawner, or else 0. */
static bool decide(struct pz_period *period, uint64_t id, uint32_t zone, uint64_t start_ns,
                   uint64_t above)
{
    bool is_led = pz_ids_contain(&period->leaders, above);
    bool is_inside = is_led ? pz_ids_contain(&period->ids, above)
                            : start_ns >= period->span.from_ns && start_ns < period->span.to_ns;
    bool leads = is_led || pz_map_get(&period->whole_zones, zone);
    return set(period, &period->ids, id, is_inside) && set(period, &period->leaders, id, leads) &&
           set(period, &period->inner, id, is_inside && leads);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_period *period = (struct pz_period *)sink;
    if (call->state.flags & PZ_CALL_MADE_UP)
        return true;
    uint64_t above = parent ? parent->state.id : pz_spawner_of(thread);
    if (!parent && above)
        period->is_out_of_order = true;
    return decide(period, call->state.id, call->state.zone, call->state.start_ns, above);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_period *period = (struct pz_period *)sink;
    if (period->catalog->task_zone && pz_ids_contain(&period->inner, call->state.id)) {
        uint64_t until_ns = call->state.start_ns + result->duration_ns + PZ_PERIOD_READS_ON_NS;
        period->interest.reads_on_until_ns = pz_max(period->interest.reads_on_until_ns, until_ns);
    }
    return true;
}

/* A snapshot lists its calls in any order. */
static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_period *period = (struct pz_period *)sink;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    period->is_out_of_order = true;
    uint64_t above = row->parent_id > 0 ? (uint64_t)row->parent_id : pz_spawner_in(values);
    return decide(period, (uint64_t)row->call_id, (uint32_t)row->zone, (uint64_t)row->start_ns,
                  above);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct pz_period *period = (struct pz_period *)sink;
    period->is_out_of_order = true;
    uint64_t above = call->state.parent_id ? call->state.parent_id : pz_spawner_in(values);
    return decide(period, call->state.id, call->state.zone, call->state.start_ns, above);
}

void pz_period_init(struct pz_period *period, const struct pz_catalog *catalog,
                    struct pz_window span, bool with_kept_rows)
{
    *period = (struct pz_period){
        .sink = {.begin = begin,
                 .end = end,
                 .restore = with_kept_rows ? restore : NULL,
                 .restore_open_call = restore_open_call},
        .catalog = catalog,
        .span = span,
        .interest = {.calls = &period->inner, .spans = &period->span, .span_count = 1}};
}

bool pz_period_needs_replay(struct pz_period *period)
{
    bool needs = period->has_changed && period->is_out_of_order && period->whole_zones.count;
    period->has_changed = false;
    return needs;
}

bool pz_period_may_lack_tasks(const struct pz_period *period, const struct pz_skipping *skipping)
{
    uint64_t until_ns = period->interest.reads_on_until_ns;
    for (size_t at = 0; until_ns && at < skipping->blocks.count; at++) {
        bool is_skipped = pz_vector_at(&skipping->blocks, struct pz_planned_block, at).is_skipped;
        if (is_skipped && pz_reader_entry(skipping->reader, at)->begin_ns > until_ns)
            return true;
    }
    return false;
}

void pz_period_free(struct pz_period *period)
{
    pz_map_free(&period->whole_zones);
    pz_ids_free(&period->ids);
    pz_ids_free(&period->leaders);
    pz_ids_free(&period->inner);
}
