/* Finds a node for each kept row from the calls above it, and adds the row to that node. */

#include "replay/kept_rows.h"

#include "replay/row.h"

struct kept_call {
    const struct pz_row_record *row; /* NULL for a call that was still open */
    uint64_t spawner;
    struct pz_node *node; /* NULL until it has been found */
};

static bool keep(struct pz_kept_rows *kept, uint64_t id, struct kept_call call)
{
    if (pz_map_get(&kept->calls, id))
        return true;
    struct kept_call *copy = malloc(sizeof *copy);
    if (!copy || !pz_map_put(&kept->calls, id, copy)) {
        free(copy);
        return false;
    }
    *copy = call;
    return true;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_kept_rows *kept = (struct pz_kept_rows *)sink;
    const struct pz_row_record *row = pz_payload(record, pz_row_bytes(kept->summary.catalog));
    if (pz_kind_of(*record) != PZ_SNAPSHOT_ROW || !row)
        return kept->plain.restore(sink, record, values);
    return keep(kept, (uint64_t)row->call_id, (struct kept_call){row, pz_spawner_in(values), NULL});
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    struct pz_kept_rows *kept = (struct pz_kept_rows *)sink;
    if (!kept->plain.restore_open_call(sink, call, node, values))
        return false;
    if (!call->item)
        return true;
    return keep(kept, call->state.id, (struct kept_call){.node = call->item});
}

/* Returns NULL if memory runs out. `climbed` ends the cycles that a damaged file can have. */
static struct pz_node *node_of(struct pz_kept_rows *kept, struct kept_call *call, size_t climbed)
{
    if (call->node)
        return call->node;
    const struct pz_row_record *row = call->row;
    bool has_parent = row->parent_id > 0;
    struct kept_call *above =
        pz_map_get(&kept->calls, has_parent ? (uint64_t)row->parent_id : call->spawner);
    uint32_t entry = (uint32_t)row->zone & PZ_MAX_ID;
    struct pz_node *parent;
    if (above && climbed < PZ_SUMMARY_LEVELS) {
        parent = node_of(kept, above, climbed + 1);
        if (!has_parent)
            entry |= PZ_PATH_SPAWNED;
    } else {
        parent = pz_summary_root(&kept->summary, (uint64_t)row->thread);
    }
    call->node = parent ? pz_summary_child(&kept->summary, parent, entry) : NULL;
    return call->node;
}

/* In a row, a negative number is one that was not measured. */
static bool add_row(const struct pz_catalog *catalog, struct pz_node *node,
                    const struct pz_row_record *row)
{
    struct pz_totals *totals = &node->totals;
    if (row->status > PZ_OK && row->status <= PZ_UNFINISHED)
        totals->statuses[row->status]++;
    if (row->duration_ns < 0)
        return true;
    uint64_t duration_ns = (uint64_t)row->duration_ns;
    totals->calls++;
    totals->total_ns += duration_ns;
    node->min_ns = pz_min(node->min_ns, duration_ns);
    node->max_ns = pz_max(node->max_ns, duration_ns);
    if (row->self_ns < 0)
        totals->broken_calls++;
    else if (row->active_ns < 0)
        totals->unseen_calls++;
    totals->self_ns += (uint64_t)pz_max(row->self_ns, 0);
    totals->active_ns += (uint64_t)pz_max(row->active_ns, 0);
    totals->stall_ns += (uint64_t)pz_max(row->stall_ns, 0);
    const int64_t *counts = (const int64_t *)(row + 1);
    for (uint32_t event = 0; event < catalog->events; event++) {
        node->events[event].sum += (uint64_t)pz_max(counts[event], 0);
        node->events[event].missing_calls += counts[event] < 0;
        node->events[event].nonzero_calls += counts[event] > 0;
    }
    return pz_histogram_add(&node->histogram, pz_bucket_of(duration_ns), 1);
}

static bool snapshot_loaded(struct pz_sink *sink)
{
    struct pz_kept_rows *kept = (struct pz_kept_rows *)sink;
    for (size_t at = 0; at < kept->calls.capacity; at++) {
        struct kept_call *call = kept->calls.entries[at].value;
        if (!call || !call->row)
            continue;
        struct pz_node *node = node_of(kept, call, 0);
        if (!node || !add_row(kept->summary.catalog, node, call->row))
            return false;
    }
    return true;
}

void pz_kept_rows_enable(struct pz_kept_rows *kept)
{
    struct pz_sink *sink = &kept->summary.sink;
    kept->plain = *sink;
    sink->restore = restore;
    sink->restore_open_call = restore_open_call;
    sink->snapshot_loaded = snapshot_loaded;
}

void pz_kept_rows_free(struct pz_kept_rows *kept)
{
    for (size_t at = 0; at < kept->calls.capacity; at++)
        free(kept->calls.entries[at].value);
    pz_map_free(&kept->calls);
    pz_summary_free(&kept->summary);
}
