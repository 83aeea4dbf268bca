#include "replay/table.h"

enum { MAX_ATTRIBUTES = 1024 }; /* more than any recorder writes */

struct attributes {
    struct pz_vector cells;
    int32_t set; /* -1 if they have changed since a call last used them */
};

static size_t row_bytes(const struct pz_table *table)
{
    return sizeof(struct pz_row) + table->catalog->events * sizeof(int64_t);
}

/* A call's item is its row's number plus one, or 0 if it has no row. */
static struct pz_row *row_of(const struct pz_table *table, const struct pz_replayed *call)
{
    uintptr_t number = (uintptr_t)call->item;
    return number ? (void *)((char *)table->rows.items + (number - 1) * row_bytes(table)) : NULL;
}

static bool fill_cell(struct pz_table *table, struct pz_cell *cell, enum pz_kind kind,
                      const struct pz_replayed_value *value)
{
    *cell = (struct pz_cell){0, value->bits, value->key, (uint16_t)kind, (uint16_t)value->type};
    if (value->type != PZ_TEXT)
        return true;
    cell->bits = table->text_ends.count;
    char *text = pz_vector_extend(&table->text, 1, value->bits);
    uint64_t *end = text ? pz_vector_push(&table->text_ends, uint64_t) : NULL;
    if (end) {
        memcpy(text, value->text, value->bits);
        *end = table->text.count;
    }
    return end;
}

static bool annotate(struct pz_sink *sink, const struct pz_replayed *call, enum pz_kind kind,
                     const struct pz_replayed_value *value)
{
    struct pz_table *table = (struct pz_table *)sink;
    if (!call->item || value->type == PZ_NONE)
        return true;
    struct pz_cell *cell = pz_vector_push(&table->cells, struct pz_cell);
    if (!cell || !fill_cell(table, cell, kind, value))
        return false;
    cell->owner = (uintptr_t)call->item - 1;
    return true;
}

static struct attributes *attributes_of(struct pz_table *table, struct pz_replayed_thread *thread)
{
    void **place = thread->item ? NULL : pz_vector_push(&table->threads, void *);
    if (place)
        *place = thread->item = calloc(1, sizeof(struct attributes));
    return thread->item;
}

static bool attribute(struct pz_sink *sink, struct pz_replayed_thread *thread,
                      const struct pz_replayed_value *value)
{
    struct pz_table *table = (struct pz_table *)sink;
    struct attributes *attributes = attributes_of(table, thread);
    if (!attributes)
        return false;
    attributes->set = -1;
    struct pz_vector *cells = &attributes->cells;
    if (!value) {
        cells->count = 0;
        return true;
    }
    size_t at = 0;
    while (at < cells->count && pz_vector_at(cells, struct pz_cell, at).key != value->key)
        at++;
    if (at == MAX_ATTRIBUTES)
        return true;
    return (at < cells->count || pz_vector_push(cells, struct pz_cell)) &&
           fill_cell(table, &pz_vector_at(cells, struct pz_cell, at), PZ_ATTR, value);
}

static bool make_set(struct pz_table *table, struct attributes *attributes)
{
    attributes->set = table->attribute_sets++;
    for (size_t at = 0; at < attributes->cells.count; at++) {
        struct pz_cell present = pz_vector_at(&attributes->cells, struct pz_cell, at);
        if (present.type == PZ_NONE)
            continue;
        struct pz_cell *cell = pz_vector_push(&table->cells, struct pz_cell);
        if (!cell)
            return false;
        *cell = present;
        cell->owner = (uint64_t)attributes->set;
    }
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread, struct pz_replayed *call,
                  const struct pz_replayed *parent)
{
    struct pz_table *table = (struct pz_table *)sink;
    call->item = NULL;
    if (table->filtered && !pz_map_get(&table->wanted_zones, call->zone))
        return true;
    struct attributes *attributes = attributes_of(table, thread);
    if (!attributes || (attributes->set < 0 && !make_set(table, attributes)))
        return false;
    struct pz_row *row = pz_vector_extend(&table->rows, 1, row_bytes(table));
    if (!row)
        return false;
    memset(row, -1, row_bytes(table));
    row->call_id = (int64_t)call->id;
    row->parent_id = parent ? (int64_t)parent->id : -1;
    row->start_ns = (int64_t)call->start_ns;
    row->zone = (int32_t)call->zone;
    row->thread = (int32_t)thread->number;
    row->depth = (int32_t)call->depth;
    row->status = PZ_UNFINISHED;
    row->attributes = attributes->set;
    call->item = (void *)(uintptr_t)(table->rows.count / row_bytes(table));
    return true;
}

static bool end(struct pz_sink *sink, const struct pz_replayed_thread *thread,
                const struct pz_replayed *call, const struct pz_result *result)
{
    const struct pz_table *table = (struct pz_table *)sink;
    struct pz_row *row = row_of(table, call);
    if (!row || result->status == PZ_UNFINISHED)
        return true;
    row->status = (int32_t)result->status;
    row->exception = result->exception ? (int32_t)result->exception : -1;
    row->duration_ns = (int64_t)result->duration_ns;
    if (!(call->flags & PZ_CALL_BROKEN))
        row->self_ns = (int64_t)result->self_ns;
    if (!(call->flags & (PZ_CALL_BROKEN | PZ_CALL_UNSEEN))) {
        row->active_ns = (int64_t)result->active_ns;
        row->stall_ns = (int64_t)result->stall_ns;
    }
    if (thread->cpu_record && !(call->flags & PZ_CALL_UNSEEN)) {
        row->cpu = (int32_t)pz_b_of(thread->cpu_record);
        row->node = (int32_t)pz_a_of(thread->cpu_record);
    }
    for (uint32_t event = 0; event < table->catalog->events; event++)
        if (!(result->missing >> event & 1))
            row->events[event] = (int64_t)pz_event_value(table->catalog, result, event);
    return true;
}

void pz_table_init(struct pz_table *table, const struct pz_catalog *catalog)
{
    *table = (struct pz_table){.sink = {begin, end, annotate, attribute}, .catalog = catalog};
}

bool pz_table_want(struct pz_table *table, uint32_t zone)
{
    return pz_map_put(&table->wanted_zones, zone, table);
}

void pz_table_free(struct pz_table *table)
{
    for (size_t at = 0; at < table->threads.count; at++) {
        struct attributes *attributes = pz_vector_at(&table->threads, struct attributes *, at);
        if (attributes)
            pz_vector_free(&attributes->cells);
        free(attributes);
    }
    pz_vector_free(&table->threads);
    pz_vector_free(&table->rows);
    pz_vector_free(&table->cells);
    pz_vector_free(&table->text);
    pz_vector_free(&table->text_ends);
    pz_map_free(&table->wanted_zones);
}
