/* Adds each call to the *cell* of its minute, group and subject, and makes rows of the cells. */

#include "replay/fold.h"

#include "replay/ledger.h"

/* A cell's key is the number of its slot, and below that its node's index or its route's key. */
enum { SLOT_SHIFT = 34, LABEL_BITS = 16, PATH_SUMS = 10 };
#define SUBJECT_MASK ((UINT64_C(1) << SLOT_SHIFT) - 1)

_Static_assert(PATH_SUMS + 3 * PZ_MAX_EVENTS <= PZ_MAX_ROW_SUMS, "a path's sums");

static bool number_of(struct pz_numbering *numbering, uint64_t key, uint32_t *number)
{
    uintptr_t found = (uintptr_t)pz_map_get(&numbering->numbers, key);
    if (!found) {
        found = numbering->keys.count + 1;
        if (!pz_words_add(&numbering->keys, &key, 1) ||
            !pz_map_put(&numbering->numbers, key, (void *)found))
            return false;
    }
    *number = (uint32_t)found - 1;
    return true;
}

static uint64_t slot_key(uint64_t minute, const uint16_t values[PZ_CHOSEN_TAGS])
{
    return minute << 2 * LABEL_BITS | (uint64_t)values[1] << LABEL_BITS | values[0];
}

static uint64_t route_key(uint64_t unit, const uint16_t labels[PZ_ROUTE_LABELS])
{
    return unit << 2 * LABEL_BITS | (uint64_t)labels[PZ_ROUTE_NAME] << LABEL_BITS |
           labels[PZ_ROUTE_METHOD];
}

/* Adds a cell of zeros. Returns NULL if memory runs out. */
static void *add_cell(struct pz_map *cells, uint64_t key, size_t bytes)
{
    void *cell = calloc(1, bytes);
    if (cell && pz_map_put(cells, key, cell))
        return cell;
    free(cell);
    return NULL;
}

static bool add_to_path(struct pz_fold *fold, uint64_t slot, const struct pz_replayed_call *call,
                        const struct pz_call_result *result)
{
    const struct pz_summary *summary = &fold->slowest.summary;
    uint64_t key = slot << SLOT_SHIFT | ((const struct pz_node *)call->item)->index;
    struct pz_node *cell = pz_map_get(&fold->path_cells, key);
    if (!cell) {
        cell = add_cell(&fold->path_cells, key,
                        sizeof *cell + summary->catalog->events * sizeof *cell->events);
        if (!cell)
            return false;
        cell->min_ns = UINT64_MAX;
    }
    return pz_summary_add(summary, cell, call, result);
}

static struct pz_route_totals *route_cell(struct pz_fold *fold, uint64_t slot,
                                          const struct pz_link_record *link)
{
    uint64_t key = slot << SLOT_SHIFT | route_key(link->unit, &link->labels[PZ_LINK_ROUTE]);
    struct pz_route_totals *cell = pz_map_get(&fold->route_cells, key);
    if (!cell) {
        cell = add_cell(&fold->route_cells, key, sizeof *cell);
        if (cell)
            *cell = PZ_NO_ROUTE_TOTALS;
    }
    return cell;
}

/* A query inside another is the same one, seen by both an ORM and its driver. */
static bool is_outermost_query(const struct pz_service_names *names, const struct pz_node *node)
{
    if (node->name != names->query_zone || node->name & PZ_NO_NAME)
        return false;
    for (node = node->parent; node->parent; node = node->parent) {
        if (node->name == names->query_zone)
            return false;
        if (pz_unit_of(names, node->name) != PZ_UNITS)
            break;
    }
    return true;
}

/* A query counts at once, although its unit may end in another fold. */
static bool add_to_route(struct pz_fold *fold, uint64_t slot, const struct pz_link_record *link,
                         const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    const struct pz_service_names *names = fold->slowest.names;
    const struct pz_node *node = call->item;
    bool is_unit = pz_unit_of(names, node->name) == link->unit && result->status != PZ_UNFINISHED;
    bool may_finish = !fold->is_last || link->flags & PZ_LINK_FINISHED;
    if (!is_unit && !(may_finish && is_outermost_query(names, node)))
        return true;
    struct pz_route_totals *cell = route_cell(fold, slot, link);
    if (!cell)
        return false;
    cell->counts[is_unit ? PZ_ROUTE_QUERIED_CALLS : PZ_ROUTE_QUERIES]++;
    if (!is_unit)
        return true;
    struct pz_unit_tags request;
    pz_unit_tags_init(&request, names->keys[link->unit], pz_values_of(call));
    return pz_route_totals_add(cell, &request, result);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_fold *fold = (struct pz_fold *)sink;
    struct pz_link_record link = pz_lineage_of(fold->lineage, &call->state);
    uint32_t slot;
    if (!number_of(&fold->slots, slot_key(link.minute, &link.labels[PZ_LINK_VALUES]), &slot) ||
        !add_to_path(fold, slot, call, result))
        return false;
    if (link.unit < PZ_UNITS && !add_to_route(fold, slot, &link, call, result))
        return false;
    return fold->end_in_slowest(sink, thread, call, result);
}

void pz_fold_init(struct pz_fold *fold, const struct pz_catalog *catalog,
                  const struct pz_service_names *names, struct pz_lineage *lineage, bool is_last)
{
    *fold = (struct pz_fold){.lineage = lineage, .is_last = is_last};
    pz_slowest_init(&fold->slowest, catalog, 0);
    pz_slowest_keep_routes(&fold->slowest, names, PZ_MAX_ROUTES);
    pz_slowest_resume(&fold->slowest);
    fold->end_in_slowest = fold->slowest.summary.sink.end;
    if (lineage)
        fold->slowest.summary.sink.end = end;
}

/* ---- Rows ---- */

/* Fills in the row's group. */
static bool write_row(struct pz_fold *fold, uint64_t slot, struct pz_ledger_row row)
{
    uint64_t minute = slot >> 2 * LABEL_BITS;
    uint32_t number;
    if (!number_of(&fold->groups, (uint32_t)slot, &row.group) ||
        !number_of(&fold->minute_numbers, minute, &number))
        return false;
    if (number == fold->minutes.count) {
        struct pz_folded_minute *added = pz_vector_push(&fold->minutes, struct pz_folded_minute);
        if (!added)
            return false;
        *added = (struct pz_folded_minute){.minute = minute};
    }
    struct pz_bytes *rows = &pz_vector_at(&fold->minutes, struct pz_folded_minute, number).rows;
    if (!pz_ledger_row_is_empty(&row))
        pz_ledger_write_row(&row, rows, &fold->scratch);
    return !rows->failed;
}

/* recording/period_totals.py names the sums. */
static bool write_path(struct pz_fold *fold, uint64_t slot, uint32_t subject,
                       const struct pz_node *node)
{
    const struct pz_catalog *catalog = fold->slowest.summary.catalog;
    const struct pz_totals *totals = &node->totals;
    uint64_t sums[PZ_MAX_ROW_SUMS] = {totals->calls,
                                      totals->statuses[PZ_ERROR],
                                      totals->statuses[PZ_CANCELLED],
                                      totals->statuses[PZ_UNFINISHED],
                                      totals->unseen_calls,
                                      totals->broken_calls,
                                      totals->self_ns,
                                      totals->active_ns + totals->plain_ns,
                                      totals->yielded_ns,
                                      totals->stall_ns};
    size_t width = PATH_SUMS;
    for (uint32_t event = 0; event < catalog->events; event++) {
        sums[width++] = pz_node_event_sum(catalog, node, event);
        sums[width++] = node->events[event].missing_calls;
        sums[width++] = node->events[event].nonzero_calls;
    }
    struct pz_durations durations = {totals->total_ns, node->min_ns, node->max_ns, node->histogram};
    return write_row(fold, slot, (struct pz_ledger_row){0, subject, durations, width, sums});
}

static bool write_route(struct pz_fold *fold, uint64_t slot, uint64_t key,
                        struct pz_route_totals *totals)
{
    uint32_t number;
    if (!number_of(&fold->routes, key, &number))
        return false;
    uint32_t subject = (uint32_t)fold->slowest.summary.nodes.count + 2 * number;
    struct pz_ledger_row calls = {0, subject, totals->durations, PZ_ROUTE_COUNTS, totals->counts};
    struct pz_ledger_row waits = {0, subject + 1, totals->waits, 0, NULL};
    return write_row(fold, slot, calls) && write_row(fold, slot, waits);
}

static uint64_t slot_of(const struct pz_fold *fold, struct pz_map_entry cell)
{
    return pz_vector_at(&fold->slots.keys, uint64_t, cell.key >> SLOT_SHIFT);
}

bool pz_fold_write(struct pz_fold *fold)
{
    bool ok = true;
    for (size_t at = 0; ok && at < fold->path_cells.capacity; at++) {
        struct pz_map_entry cell = fold->path_cells.entries[at];
        if (cell.value)
            ok = write_path(fold, slot_of(fold, cell), (uint32_t)cell.key, cell.value);
    }
    for (size_t at = 0; ok && at < fold->route_cells.capacity; at++) {
        struct pz_map_entry cell = fold->route_cells.entries[at];
        if (cell.value)
            ok = write_route(fold, slot_of(fold, cell), cell.key & SUBJECT_MASK, cell.value);
    }
    return ok;
}

static bool write_route_table(struct pz_fold *fold, enum pz_unit unit)
{
    const struct pz_route_table *table = &fold->slowest.routes[unit];
    bool ok = true;
    for (size_t at = 0; ok && at < table->routes.count; at++) {
        struct pz_route *route = pz_vector_at(&table->routes, struct pz_route *, at);
        uint16_t labels[PZ_ROUTE_LABELS] = {0};
        for (size_t tag = 0; ok && tag < PZ_ROUTE_LABELS; tag++)
            ok = pz_lineage_label(fold->lineage, PZ_LINK_ROUTE + tag, &route->labels[tag],
                                  &labels[tag]);
        if (route == table->overflow)
            labels[PZ_ROUTE_NAME] = PZ_LABEL_OTHER;
        uint16_t values[PZ_CHOSEN_TAGS] = {PZ_LABEL_UNKNOWN, PZ_LABEL_UNKNOWN};
        if (labels[PZ_ROUTE_NAME] >= PZ_FIRST_LABEL)
            values[unit] = labels[PZ_ROUTE_NAME];
        if (ok)
            ok = write_route(fold, slot_key(0, values), route_key(unit, labels), &route->totals);
    }
    return ok;
}

bool pz_fold_write_cumulative(struct pz_fold *fold)
{
    const struct pz_vector *nodes = &fold->slowest.summary.nodes;
    uint64_t slot = slot_key(0, (uint16_t[]){PZ_LABEL_UNKNOWN, PZ_LABEL_UNKNOWN});
    for (uint32_t at = 0; at < nodes->count; at++)
        if (!write_path(fold, slot, at, pz_vector_at(nodes, struct pz_node *, at)))
            return false;
    return write_route_table(fold, PZ_UNIT_REQUEST) && write_route_table(fold, PZ_UNIT_TASK);
}

static void free_numbering(struct pz_numbering *numbering)
{
    pz_vector_free(&numbering->keys);
    pz_map_free(&numbering->numbers);
}

void pz_fold_free(struct pz_fold *fold)
{
    for (size_t at = 0; at < fold->path_cells.capacity; at++) {
        struct pz_node *cell = fold->path_cells.entries[at].value;
        if (cell)
            free(cell->histogram.counts);
        free(cell);
    }
    for (size_t at = 0; at < fold->route_cells.capacity; at++) {
        struct pz_route_totals *cell = fold->route_cells.entries[at].value;
        if (cell)
            pz_route_totals_free(cell);
        free(cell);
    }
    for (size_t at = 0; at < fold->minutes.count; at++)
        pz_vector_free(&pz_vector_at(&fold->minutes, struct pz_folded_minute, at).rows.held);
    pz_vector_free(&fold->minutes);
    pz_vector_free(&fold->scratch.held);
    pz_map_free(&fold->path_cells);
    pz_map_free(&fold->route_cells);
    free_numbering(&fold->slots);
    free_numbering(&fold->groups);
    free_numbering(&fold->routes);
    free_numbering(&fold->minute_numbers);
    pz_slowest_free(&fold->slowest);
}
