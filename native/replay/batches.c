/* Carries open calls from one batch of rows to the next. The functions that return a bool return
 * false if memory runs out. */

#include "replay/batches.h"

#include "replay/values.h"

/* A carried call. Its values are merged as they come, so one that is open for days stays small. */
struct open_call {
    struct pz_vector values;     /* records: its task, attributes, launch, tags and counts */
    struct pz_row_record record; /* its events follow */
};

static void free_open_call(struct open_call *open)
{
    if (open)
        pz_vector_free(&open->values);
    free(open);
}

static bool is_carried(const struct pz_batches *batches, const struct pz_replayed_call *call)
{
    return call->item && (uintptr_t)call->item <= batches->within.earlier_rows;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_batches *batches = (struct pz_batches *)sink;
    if (pz_likely(!is_carried(batches, call)))
        return pz_table_end(sink, thread, call, result);
    struct open_call *open = pz_map_take(&batches->open, (uintptr_t)call->item);
    if (!open)
        return false;
    open->record.status = PZ_UNFINISHED;
    if (result->status != PZ_UNFINISHED)
        pz_row_end(&open->record, batches->within.catalog, thread, &call->state, result);
    bool ok = pz_table_add(&batches->carried, &open->record, pz_records_in(&open->values), true);
    free_open_call(open);
    return ok;
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_batches *batches = (struct pz_batches *)sink;
    if (!is_carried(batches, call))
        return pz_table_annotate(sink, call, record);
    if (!pz_launch_in(record) && pz_value_type_in(record) == PZ_NONE)
        return true;
    struct open_call *open = pz_map_get(&batches->open, (uintptr_t)call->item);
    return open && pz_values_add(&open->values, record);
}

/* Adds a row for each of the leaves after the first, whose row is the newest. They differ from that
 * only in their ids and times. */
static bool copy_leaves(struct pz_table *table, struct pz_leaves leaves)
{
    size_t bytes = pz_table_row_bytes(table), first = table->row_count - 1;
    if (!pz_vector_extend(&table->rows, 1, (leaves.count - 1) * bytes))
        return false;
    table->row_count += leaves.count - 1;
    const struct pz_table_row *model = pz_table_row_at(table, first);
    uint64_t start_ns = leaves.start_ns;
    for (size_t at = 1; at < leaves.count; at++) {
        const uint64_t *probes = leaves.probes + 2 * at;
        start_ns += (uint64_t)pz_b_of(probes[-1]) + pz_b_of(probes[0]);
        struct pz_table_row *row = memcpy(pz_table_row_at(table, first + at), model, bytes);
        struct pz_row_record *record = &row->record;
        record->call_id = (int64_t)(leaves.id + 2 * at);
        record->start_ns = (int64_t)start_ns;
        record->duration_ns = record->self_ns = record->active_ns = pz_b_of(probes[1]);
        int64_t *events = (int64_t *)(record + 1);
        for (uint64_t rest = table->catalog->off_cpu_events; rest; rest &= rest - 1)
            events[__builtin_ctzll(rest)] = record->active_ns;
    }
    return true;
}

static bool add_leaves(struct pz_sink *sink, struct pz_replayed_thread *thread,
                       const struct pz_replayed_call *parent, struct pz_leaves leaves)
{
    struct pz_replayed_call call = {.state = {.id = leaves.id,
                                              .parent_id = parent ? parent->state.id : 0,
                                              .thread = thread->index,
                                              .start_ns = leaves.start_ns,
                                              .zone = leaves.zone,
                                              .depth = parent ? parent->state.depth + 1 : 0}};
    uint64_t ns = pz_b_of(leaves.probes[1]);
    struct pz_call_result result = {.duration_ns = ns, .self_ns = ns, .active_ns = ns};
    if (!sink->begin(sink, thread, &call, parent) || !pz_table_end(sink, thread, &call, &result))
        return false;
    return !call.item || copy_leaves((struct pz_table *)sink, leaves);
}

static const char *text_at(const struct pz_table *table, uint64_t index, size_t *size)
{
    const uint64_t *ends = table->text_ends.items;
    uint64_t start = index ? ends[index - 1] : 0;
    *size = ends[index] - start;
    return (const char *)table->text.items + start;
}

/* Turns a cell back into its record, in `scratch`, and merges that into the call's values. */
static bool carry_cell(struct open_call *open, const struct pz_table *table,
                       const struct pz_cell *cell, struct pz_vector *scratch)
{
    size_t size = 0;
    const char *text = cell->type == PZ_TEXT ? text_at(table, cell->bits, &size) : NULL;
    uint64_t arg = cell->key | (uint64_t)cell->type << PZ_VALUE_TYPE_SHIFT;
    scratch->count = 0;
    uint64_t *payload = pz_words_begin(scratch, cell->kind, arg, 8 + size);
    if (!payload)
        return false;
    payload[0] = text ? size : cell->bits;
    if (text)
        memcpy(payload + 1, text, size);
    return pz_values_add(&open->values, scratch->items);
}

/* A row needs only the length of its task's path, so the entries are left blank. */
static bool carry_task(struct open_call *open, const struct pz_table *table, int32_t number)
{
    const struct pz_table_task *task = &pz_vector_at(&table->tasks, struct pz_table_task, number);
    size_t size;
    const char *name = text_at(table, task->name, &size);
    size_t rest = pz_words_for(size) * 8 + (size_t)task->level * sizeof(uint32_t);
    struct pz_task_record *record =
        pz_words_begin(&open->values, PZ_TASK, 0, sizeof *record + rest);
    if (!record)
        return false;
    *record = (struct pz_task_record){.spawner = task->spawner < 0 ? 0 : (uint64_t)task->spawner,
                                      .name_bytes = (uint32_t)size,
                                      .path_length = (uint32_t)task->level};
    memset(record + 1, 0, rest);
    memcpy(record + 1, name, size);
    return true;
}

static bool carry_attributes(struct open_call *open, const struct pz_table *table, int32_t set,
                             struct pz_vector *scratch)
{
    const struct pz_cell *cells = table->cells.items;
    size_t at = pz_vector_at(&table->attribute_sets, size_t, set);
    for (; at < table->cells.count; at++) {
        if (cells[at].kind != PZ_ATTR || cells[at].owner != (uint64_t)set)
            break;
        if (!carry_cell(open, table, &cells[at], scratch))
            return false;
    }
    return true;
}

/* What becomes of the rows from the first open one on. Those before it stay where they are. */
struct cut {
    struct pz_batches *batches;
    size_t first;
    struct fate {
        struct open_call *open; /* NULL if the row stays */
        size_t row;             /* where it then is */
    } *fates;
    struct pz_vector scratch;
};

static bool carry_row(struct cut *cut, size_t at)
{
    const struct pz_table *table = &cut->batches->within;
    const struct pz_table_row *row = pz_table_row_at(table, at);
    size_t bytes = pz_row_bytes(table->catalog);
    struct open_call *open = calloc(1, offsetof(struct open_call, record) + bytes);
    if (!open || !pz_map_put(&cut->batches->open, table->earlier_rows + at + 1, open)) {
        free(open);
        return false;
    }
    cut->fates[at - cut->first].open = open;
    memcpy(&open->record, &row->record, bytes);
    if (row->task >= 0 && !carry_task(open, table, row->task))
        return false;
    return row->attributes < 0 || carry_attributes(open, table, row->attributes, &cut->scratch);
}

static bool cut_rows(struct cut *cut, size_t count)
{
    struct pz_table *table = &cut->batches->within;
    size_t kept = cut->first;
    for (size_t at = cut->first; at < count; at++) {
        const struct pz_table_row *row = pz_table_row_at(table, at);
        if (row->record.status != PZ_ROW_OPEN) {
            memcpy(pz_table_row_at(table, kept), row, pz_table_row_bytes(table));
            cut->fates[at - cut->first].row = kept++;
        } else if (!carry_row(cut, at)) {
            return false;
        }
    }
    table->row_count = kept;
    table->rows.count = kept * pz_table_row_bytes(table);
    return true;
}

/* Returns the call that the row has become, or else NULL, and then `row` is its new place. */
static struct open_call *follow(const struct cut *cut, uint64_t *row)
{
    if (*row < cut->first)
        return NULL;
    const struct fate *fate = &cut->fates[*row - cut->first];
    *row = fate->row;
    return fate->open;
}

static bool cut_cells(struct cut *cut)
{
    struct pz_table *table = &cut->batches->within;
    struct pz_cell *cells = table->cells.items;
    size_t kept = 0;
    for (size_t at = 0; at < table->cells.count; at++) {
        struct open_call *open = cells[at].kind == PZ_ATTR ? NULL : follow(cut, &cells[at].owner);
        if (!open)
            cells[kept++] = cells[at];
        else if (!carry_cell(open, table, &cells[at], &cut->scratch))
            return false;
    }
    table->cells.count = kept;
    return true;
}

static bool cut_launches(struct cut *cut)
{
    struct pz_table *table = &cut->batches->within;
    struct pz_table_launch *launches = table->launches.items;
    size_t kept = 0;
    for (size_t at = 0; at < table->launches.count; at++) {
        struct pz_table_launch *launch = &launches[at];
        struct open_call *open = follow(cut, &launch->row);
        if (!open) {
            launches[kept++] = *launch;
            continue;
        }
        struct pz_launch_record *record =
            pz_words_begin(&open->values, PZ_LAUNCH, 0, sizeof *record);
        if (!record)
            return false;
        *record = (struct pz_launch_record){.frame = launch->frame,
                                            .call = launch->call < 0 ? 0 : (uint64_t)launch->call,
                                            .error_ns = launch->error_ns};
    }
    table->launches.count = kept;
    return true;
}

bool pz_batches_cut(struct pz_batches *batches)
{
    struct pz_table *table = &batches->within;
    size_t count = table->row_count;
    struct cut cut = {.batches = batches, .first = count};
    /* The open rows are usually among the last. */
    while (table->open_rows && cut.first) {
        cut.first--;
        if (pz_table_row_at(table, cut.first)->record.status == PZ_ROW_OPEN)
            table->open_rows--;
    }
    bool ok = true;
    if (cut.first < count) {
        cut.fates = calloc(count - cut.first, sizeof *cut.fates);
        ok = cut.fates && cut_rows(&cut, count) && cut_cells(&cut) && cut_launches(&cut);
    }
    table->earlier_rows += count;
    free(cut.fates);
    pz_vector_free(&cut.scratch);
    return ok;
}

void pz_batches_init(struct pz_batches *batches, const struct pz_catalog *catalog)
{
    *batches = (struct pz_batches){0};
    pz_table_init(&batches->within, catalog);
    pz_table_init(&batches->carried, catalog);
    batches->within.sink.end = end;
    batches->within.sink.annotate = annotate;
}

void pz_batches_take_leaves(struct pz_batches *batches)
{
    batches->within.sink.leaves = add_leaves;
}

void pz_batches_free(struct pz_batches *batches)
{
    for (size_t at = 0; at < batches->open.capacity; at++)
        free_open_call(batches->open.entries[at].value);
    pz_map_free(&batches->open);
    pz_table_free(&batches->within);
    pz_table_free(&batches->carried);
}
