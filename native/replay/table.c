/* Fills the table of calls. A call's `item` is the number of its row, counted from 1 through all
 * batches, or 0 if it has none. The functions that return a bool return false if memory runs out.
 */

#include "replay/table.h"

#include <sys/mman.h>

/* The task and the set of attributes of a thread's latest row, and the thread's counts of changes
 * at that time. Later rows share them until those counts move. */
struct inherited {
    size_t earlier_rows; /* the table's, which tells the batch that the two are in */
    uint64_t task_changes, attribute_changes;
    int32_t task, attributes;
};

/* Returns a new row, or NULL if memory runs out. */
static struct pz_table_row *add_row(struct pz_table *table)
{
    struct pz_table_row *row = pz_vector_extend(&table->rows, 1, pz_table_row_bytes(table));
    if (row) {
        row->attributes = row->task = -1;
        table->row_count++;
    }
    return row;
}

/* The index of the row of a call that has one. */
static size_t index_of(const struct pz_table *table, const struct pz_replayed_call *call)
{
    return (uintptr_t)call->item - table->earlier_rows - 1;
}

static bool is_wanted(const struct pz_table *table, uint32_t zone, uint64_t id)
{
    if (!pz_sink_takes(&table->sink, id))
        return false;
    return !table->filtered || pz_map_get(&table->wanted_zones, zone);
}

static bool add_text(struct pz_table *table, const void *bytes, size_t size, uint64_t *index)
{
    *index = table->text_ends.count;
    char *text = pz_vector_extend(&table->text, 1, size);
    if (!text)
        return false;
    uint64_t *end = pz_vector_push(&table->text_ends, uint64_t);
    if (!end)
        return false;
    memcpy(text, bytes, size);
    *end = table->text.count;
    return true;
}

static bool add_cell(struct pz_table *table, struct pz_vector *cells, uint64_t owner, unsigned kind,
                     const uint64_t *record)
{
    uint16_t type = pz_value_type_in(record);
    if (type == PZ_NONE)
        return true;
    struct pz_cell *cell = pz_vector_push(cells, struct pz_cell);
    if (!cell)
        return false;
    *cell = (struct pz_cell){owner, record[1], pz_id_in(record), (uint16_t)kind, type};
    if (type != PZ_TEXT)
        return true;
    return add_text(table, record + 2, record[1], &cell->bits);
}

static bool add_task(struct pz_table *table, const uint64_t *at, int32_t *number)
{
    const struct pz_task_record *record = pz_task_in(at);
    *number = (int32_t)table->tasks.count;
    struct pz_table_task *task = pz_vector_push(&table->tasks, struct pz_table_task);
    if (!task)
        return false;
    task->spawner = record->spawner ? (int64_t)record->spawner : -1;
    task->level = record->path_length;
    return add_text(table, record + 1, record->name_bytes, &task->name);
}

/* Begins a set of attributes. Its cells must be the next to be added. */
static bool add_set(struct pz_table *table, int32_t *number)
{
    *number = (int32_t)table->attribute_sets.count;
    size_t *first_cell = pz_vector_push(&table->attribute_sets, size_t);
    if (first_cell)
        *first_cell = table->cells.count;
    return first_cell != NULL;
}

static struct inherited nothing_inherited(const struct pz_table *table)
{
    return (struct inherited){.earlier_rows = table->earlier_rows, .task = -1, .attributes = -1};
}

/* Brings `latest` up to date, adding the thread's task and attributes if they have changed. */
static bool inherit(struct pz_table *table, const struct pz_replayed_thread *thread,
                    struct inherited *latest)
{
    if (latest->earlier_rows != table->earlier_rows)
        *latest = nothing_inherited(table);
    if (latest->task_changes != thread->task_changes) {
        latest->task_changes = thread->task_changes;
        latest->task = -1;
        if (thread->task_record.count && !add_task(table, thread->task_record.items, &latest->task))
            return false;
    }
    if (latest->attribute_changes != thread->attribute_changes) {
        latest->attribute_changes = thread->attribute_changes;
        if (!add_set(table, &latest->attributes))
            return false;
        struct pz_records attributes = pz_records_in(&thread->attributes);
        const uint64_t *record;
        while (pz_records_next(&attributes, &record))
            if (!add_cell(table, &table->cells, (uint64_t)latest->attributes, PZ_ATTR, record))
                return false;
    }
    return true;
}

static bool begin_row(struct pz_table *table, struct pz_replayed_call *call)
{
    call->item = NULL;
    if (!is_wanted(table, call->state.zone, call->state.id))
        return true;
    struct pz_table_row *row = add_row(table);
    if (!row)
        return false;
    pz_row_begin(&row->record, table->catalog, &call->state);
    row->record.status = PZ_ROW_OPEN;
    table->open_rows++;
    call->item = (void *)(uintptr_t)(table->earlier_rows + table->row_count);
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    struct pz_table *table = (struct pz_table *)sink;
    struct inherited *latest = thread->item;
    if (!latest) {
        latest = pz_pool_take(&table->threads);
        if (!latest)
            return false;
        *latest = nothing_inherited(table);
        thread->item = latest;
    }
    if (!begin_row(table, call))
        return false;
    if (!call->item)
        return true;
    if (!inherit(table, thread, latest))
        return false;
    struct pz_table_row *row = pz_table_row_at(table, index_of(table, call));
    row->task = latest->task;
    row->attributes = latest->attributes;
    return true;
}

bool pz_table_end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_table *table = (struct pz_table *)sink;
    if (!call->item)
        return true;
    struct pz_table_row *row = pz_table_row_at(table, index_of(table, call));
    row->record.status = PZ_UNFINISHED;
    table->open_rows--;
    if (result->status != PZ_UNFINISHED)
        pz_row_end(&row->record, table->catalog, thread, &call->state, result);
    return true;
}

static bool add_launch(struct pz_table *table, uint64_t row, const struct pz_launch_record *record)
{
    struct pz_table_launch *launch = pz_vector_push(&table->launches, struct pz_table_launch);
    if (!launch)
        return false;
    *launch = (struct pz_table_launch){.row = row,
                                       .frame = record->frame,
                                       .call = record->call ? (int64_t)record->call : -1,
                                       .error_ns = record->error_ns};
    return true;
}

bool pz_table_annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_table *table = (struct pz_table *)sink;
    if (!call->item)
        return true;
    uint64_t row = index_of(table, call);
    const struct pz_launch_record *launch = pz_launch_in(record);
    if (launch)
        return add_launch(table, row, launch);
    return add_cell(table, &table->cells, row, pz_kind_of(*record), record);
}

static bool annotate_spawner(struct pz_sink *sink, uint64_t spawner, const uint64_t *record)
{
    struct pz_table *table = (struct pz_table *)sink;
    if (!pz_sink_takes(sink, spawner))
        return true;
    return add_cell(table, &table->spawner_cells, spawner, pz_kind_of(*record), record);
}

/* Adds the values of the newest row. A call from a snapshot lists its own attributes, before the
 * tags that may override them, so they are added as tags unless the row has a set. */
static bool add_values(struct pz_table *table, struct pz_records values)
{
    size_t index = table->row_count - 1;
    struct pz_table_row *row = pz_table_row_at(table, index);
    bool ok = true;
    const uint64_t *record;
    while (ok && pz_records_next(&values, &record)) {
        unsigned kind = pz_kind_of(*record);
        bool is_value = pz_is_value_kind(kind) && pz_is_valid_value(record);
        if (kind == PZ_TASK && pz_is_valid_task(record))
            ok = add_task(table, record, &row->task);
        else if (pz_launch_in(record))
            ok = add_launch(table, index, pz_launch_in(record));
        else if (is_value && kind == PZ_ATTR && row->attributes >= 0)
            ok = add_cell(table, &table->cells, (uint64_t)row->attributes, kind, record);
        else if (is_value)
            ok = add_cell(table, &table->cells, index, kind == PZ_ATTR ? PZ_TAG : kind, record);
    }
    return ok;
}

bool pz_table_add(struct pz_table *table, const struct pz_row_record *record,
                  struct pz_records values, bool with_set)
{
    struct pz_table_row *row = add_row(table);
    if (!row || (with_set && !add_set(table, &row->attributes)))
        return false;
    memcpy(&row->record, record, pz_row_bytes(table->catalog));
    if (record->status == PZ_ROW_OPEN) /* Only a faulty file has that. */
        row->record.status = -1;
    return add_values(table, values);
}

static bool restore(struct pz_sink *sink, const uint64_t *at, struct pz_records values)
{
    struct pz_table *table = (struct pz_table *)sink;
    const struct pz_row_record *record = pz_payload(at, pz_row_bytes(table->catalog));
    if (pz_kind_of(*at) != PZ_SNAPSHOT_ROW || !record ||
        !is_wanted(table, (uint32_t)record->zone, (uint64_t)record->call_id))
        return true;
    return pz_table_add(table, record, values, false);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct pz_table *table = (struct pz_table *)sink;
    if (!begin_row(table, call))
        return false;
    return !call->item || add_values(table, values);
}

void pz_table_init(struct pz_table *table, const struct pz_catalog *catalog)
{
    *table = (struct pz_table){.sink = {.begin = begin,
                                        .end = pz_table_end,
                                        .annotate = pz_table_annotate,
                                        .annotate_spawner = annotate_spawner,
                                        .restore = restore,
                                        .restore_open_call = restore_open_call,
                                        .can_sift = true,
                                        .needs = PZ_NEEDS_ANCESTORS},
                               .catalog = catalog,
                               .threads = {.item_bytes = sizeof(struct inherited)}};
}

/* Does nothing for a small vector, or if the memory is refused. The vector then grows as usual. */
static void reserve(struct pz_vector *vector, size_t item_bytes, size_t items)
{
    enum { HUGE_PAGE_BYTES = 2 << 20, MIN_HUGE_PAGES = 8 };
    size_t bytes = items * item_bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (bytes < MIN_HUGE_PAGES * HUGE_PAGE_BYTES)
        return;
    vector->items = aligned_alloc(HUGE_PAGE_BYTES, bytes);
    if (!vector->items)
        return;
    vector->capacity = bytes / item_bytes;
    madvise(vector->items, bytes, MADV_HUGEPAGE);
}

void pz_table_reserve(struct pz_table *table, size_t blocks)
{
    size_t most = blocks * PZ_BLOCK_WORDS / 2; /* A call and a tag each take two words or more. */
    reserve(&table->rows, 1, most * pz_table_row_bytes(table));
    reserve(&table->cells, sizeof(struct pz_cell), most);
}

void pz_table_free(struct pz_table *table)
{
    pz_pool_free(&table->threads);
    pz_vector_free(&table->rows);
    pz_vector_free(&table->cells);
    pz_vector_free(&table->spawner_cells);
    pz_vector_free(&table->tasks);
    pz_vector_free(&table->launches);
    pz_vector_free(&table->text);
    pz_vector_free(&table->text_ends);
    pz_vector_free(&table->attribute_sets);
    pz_map_free(&table->wanted_zones);
}
