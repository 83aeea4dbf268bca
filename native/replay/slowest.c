/* Keeps the rows of each zone's slowest calls within a budget of memory, for a snapshot. */

#include "replay/slowest.h"

#include "replay/calls.h"
#include "replay/row.h"
#include "replay/values.h"

enum { MAX_THREAD_ROOTS = 64, MAX_WORDS_PER_CALL = 1 << 17 };

/* A call keeps its heaviest allocation samples, in so many words or in this share of its limit on
 * rows. Those that are nested deeper than this keep none, as each is added to all that are open. */
enum { MAX_SAMPLE_WORDS = 256, SAMPLE_WORDS_DIVISOR = 6, MAX_DEPTH_WITH_SAMPLES = 32 };

/* A snapshot follows a chain of at least so many spawns whose calls came after their spawners. */
enum { LATE_SPAWNS = 4 };

/* The slowest calls of one name. It is the `notes` of each node that has the name. */
struct ranking {
    uint64_t threshold_ns;                   /* a call must take this long to get in */
    enum pz_unit unit;                       /* PZ_UNITS if its calls have no routes */
    size_t fastest;                          /* the place that the next call to get in takes */
    uint64_t durations_ns[PZ_SLOWEST_CALLS]; /* one more than the duration; 0 in a free place */
    struct pz_vector rows[PZ_SLOWEST_CALLS]; /* the call's own, and then its children's */
};

/* Returns a call's notes, which are allocated on first use, or NULL if memory runs out. */
static struct pz_call_notes *notes_of(struct pz_slowest *slowest, struct pz_replayed_call *call)
{
    if (call->notes)
        return call->notes;
    struct pz_call_notes *notes = slowest->spare_notes;
    if (notes) {
        slowest->spare_notes = notes->next_spare;
    } else {
        void **place = pz_vector_push(&slowest->all_notes, void *);
        if (!place)
            return NULL;
        notes = calloc(1, sizeof *notes);
        *place = notes;
    }
    call->notes = notes;
    return notes;
}

/* Keeps notes for reuse, with their memory unless that is large. */
static void release_notes(struct pz_slowest *slowest, struct pz_call_notes *notes)
{
    if (notes->rows.capacity > PZ_BLOCK_WORDS)
        pz_vector_free(&notes->rows);
    notes->values.count = notes->rows.count = 0;
    notes->full = false;
    notes->next_spare = slowest->spare_notes;
    slowest->spare_notes = notes;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    if (pz_unlikely(thread->task_record.count | thread->attributes.count)) {
        struct pz_call_notes *notes = notes_of(slowest, call);
        if (!notes ||
            !pz_words_add(&notes->values, thread->task_record.items, thread->task_record.count) ||
            !pz_words_add(&notes->values, thread->attributes.items, thread->attributes.count))
            return false;
    }
    return pz_summary_begin(&slowest->summary, thread, call, parent);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_call_notes *notes = notes_of((struct pz_slowest *)sink, call);
    if (!notes)
        return false;
    return pz_values_add(&notes->values, record);
}

static bool sample(struct pz_sink *sink, struct pz_replayed_thread *thread, const uint64_t *record)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    size_t max_words = pz_min(slowest->words_per_call / SAMPLE_WORDS_DIVISOR, MAX_SAMPLE_WORDS);
    for (struct pz_replayed_call *call = thread->top; call->below; call = call->below) {
        if (call->state.flags & PZ_CALL_HIDDEN || call->state.depth > MAX_DEPTH_WITH_SAMPLES)
            continue;
        struct pz_call_notes *notes = notes_of(slowest, call);
        if (!notes || !pz_values_add_sample(&notes->values, record, max_words))
            return false;
    }
    return true;
}

/* Finds or adds the ranking of a node's name. Returns NULL if memory runs out. */
static struct ranking *ranking_of(struct pz_slowest *slowest, struct pz_node *node)
{
    struct ranking *ranking = pz_map_get(&slowest->by_name, node->name);
    if (!ranking) {
        ranking = calloc(1, sizeof *ranking);
        if (!ranking || !pz_map_put(&slowest->by_name, node->name, ranking)) {
            free(ranking);
            return NULL;
        }
        ranking->unit = slowest->names ? pz_unit_of(slowest->names, node->name) : PZ_UNITS;
    }
    node->notes = ranking;
    return ranking;
}

/* A call that has just ended. */
struct ending {
    const struct pz_replayed_thread *thread;
    const struct pz_replayed_call *call;
    const struct pz_call_result *result;
};

/* Appends the call's own row, and if `with_children` those it has gathered. */
static bool add_rows(const struct pz_slowest *slowest, struct pz_vector *words,
                     struct ending ending, bool with_children)
{
    const struct pz_catalog *catalog = slowest->summary.catalog;
    const struct pz_call_notes *notes = ending.call->notes;
    uint64_t task = pz_call_task_to_keep(ending.thread, ending.call);
    struct pz_row_record *row = pz_words_begin(words, PZ_SNAPSHOT_ROW, task, pz_row_bytes(catalog));
    if (!row)
        return false;
    pz_row_begin(row, catalog, &ending.call->state);
    pz_row_end(row, catalog, ending.thread, &ending.call->state, ending.result);
    if (!notes)
        return true;
    if (!pz_words_add(words, notes->values.items, notes->values.count))
        return false;
    return pz_words_add(words, notes->rows.items, with_children ? notes->rows.count : 0);
}

/* How many words add_rows() would append. */
static size_t words_for(const struct pz_slowest *slowest, const struct pz_call_notes *notes,
                        bool with_children)
{
    size_t words = 1 + pz_row_bytes(slowest->summary.catalog) / 8;
    if (notes)
        words += notes->values.count;
    if (notes && with_children)
        words += notes->rows.count;
    return words;
}

/* Puts a call in the place of the ranking's fastest. As room runs short, children are given up
 * first, so that every zone can have its calls. */
static bool rank(struct pz_slowest *slowest, struct ranking *ranking, struct ending ending)
{
    struct pz_vector *rows = &ranking->rows[ranking->fastest];
    size_t room = slowest->words_left + rows->count;
    bool with_children = words_for(slowest, ending.call->notes, true) <= room / 4;
    if (words_for(slowest, ending.call->notes, with_children) > room)
        return true;
    pz_vector_free(rows);
    if (!add_rows(slowest, rows, ending, with_children))
        return false;
    slowest->words_left = room - rows->count;
    ranking->durations_ns[ranking->fastest] = ending.result->duration_ns + 1;
    for (size_t at = 0; at < PZ_SLOWEST_CALLS; at++)
        if (ranking->durations_ns[at] < ranking->durations_ns[ranking->fastest])
            ranking->fastest = at;
    ranking->threshold_ns = ranking->durations_ns[ranking->fastest];
    return true;
}

/* Adds a call's rows to those that its parent has gathered, as far as there is room. */
static bool pass_to_parent(struct pz_slowest *slowest, struct pz_replayed_call *parent,
                           struct ending ending)
{
    struct pz_call_notes *notes = notes_of(slowest, parent);
    if (!notes)
        return false;
    size_t room = slowest->words_per_call - notes->rows.count;
    notes->full = words_for(slowest, ending.call->notes, false) > room;
    if (notes->full)
        return true;
    bool with_children = words_for(slowest, ending.call->notes, true) <= room;
    return add_rows(slowest, &notes->rows, ending, with_children);
}

/* Holds the rows of a task's outermost call for its spawner, as far as there is room. */
static bool pass_to_spawner(struct pz_slowest *slowest, struct ending ending)
{
    const struct pz_call_notes *notes = ending.call->notes;
    uint64_t spawner = notes ? pz_spawner_in(pz_records_in(&notes->values)) : 0;
    if (!spawner)
        return true;
    const struct pz_spawned *earlier = pz_map_get(&slowest->spawned.by_spawner, spawner);
    size_t room = slowest->words_per_call - (earlier ? earlier->rows.count : 0);
    if (words_for(slowest, notes, false) > room)
        return true;
    slowest->scratch.count = 0;
    if (!add_rows(slowest, &slowest->scratch, ending, words_for(slowest, notes, true) <= room))
        return false;
    return pz_spawned_rows_add(&slowest->spawned, spawner, ending.result->duration_ns,
                               &slowest->scratch);
}

/* Adds the rows that are held for a call to those that it has gathered, if there is room. */
static PZ_NOINLINE bool gather_spawned(struct pz_slowest *slowest, struct pz_replayed_call *call)
{
    struct pz_spawned *spawned = pz_map_get(&slowest->spawned.by_spawner, call->state.id);
    if (!spawned)
        return true;
    struct pz_call_notes *notes = notes_of(slowest, call);
    if (!notes)
        return false;
    if (notes->rows.count + spawned->rows.count > slowest->words_per_call)
        return true;
    bool ok = pz_words_add(&notes->rows, spawned->rows.items, spawned->rows.count);
    pz_spawned_rows_forget(&slowest->spawned, spawned);
    return ok;
}

static bool add_to_route(struct pz_slowest *slowest, enum pz_unit unit, struct ending ending)
{
    struct pz_unit_tags request;
    pz_unit_tags_init(&request, slowest->names->keys[unit], pz_values_of(ending.call));
    struct pz_route *route = pz_route_table_find(&slowest->routes[unit], &request);
    return route && pz_route_totals_add(&route->totals, &request, ending.result);
}

/* The slow path of end(): ranks the call, passes its rows on, and releases its notes. */
static PZ_NOINLINE bool keep(struct pz_slowest *slowest, struct ending ending,
                             struct pz_replayed_call *parent)
{
    struct pz_node *node = ending.call->item;
    struct ranking *ranking = node->notes ? node->notes : ranking_of(slowest, node);
    bool ok = ranking != NULL;
    if (ok && ending.result->status != PZ_UNFINISHED) {
        if (ranking->unit != PZ_UNITS)
            ok = add_to_route(slowest, ranking->unit, ending);
        if (ok && ending.result->duration_ns >= ranking->threshold_ns)
            ok = rank(slowest, ranking, ending);
        if (ok && parent)
            ok = pass_to_parent(slowest, parent, ending);
        else if (ok && !ending.call->state.parent_id)
            ok = pass_to_spawner(slowest, ending);
    }
    if (ending.call->notes)
        release_notes(slowest, ending.call->notes);
    return ok;
}

/* The call's parent, if that is still open and has room for more rows; otherwise NULL. */
PZ_INLINE struct pz_replayed_call *gathering_parent(const struct pz_replayed_call *call)
{
    struct pz_replayed_call *parent = call->enclosing;
    if (!parent || !call->state.parent_id || parent->state.id != call->state.parent_id)
        return NULL;
    if (parent->state.flags & PZ_CALL_ENDED)
        return NULL;
    const struct pz_call_notes *notes = parent->notes;
    return notes && notes->full ? NULL : parent;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    if (pz_unlikely(slowest->spawned.words) &&
        !gather_spawned(slowest, (struct pz_replayed_call *)(uintptr_t)call))
        return false;
    const struct ranking *ranking = ((const struct pz_node *)call->item)->notes;
    struct pz_replayed_call *parent = gathering_parent(call);
    if (parent || call->notes || !ranking || result->duration_ns >= ranking->threshold_ns ||
        ranking->unit != PZ_UNITS) {
        if (!keep(slowest, (struct ending){thread, call, result}, parent))
            return false;
    }
    return pz_summary_end(&slowest->summary, call, result);
}

void pz_slowest_init(struct pz_slowest *slowest, const struct pz_catalog *catalog, size_t words)
{
    *slowest = (struct pz_slowest){.words_left = words,
                                   .words_per_call = pz_min(words / 8, MAX_WORDS_PER_CALL),
                                   .spawned.max_words = words / 2};
    pz_summary_init(&slowest->summary, catalog, MAX_THREAD_ROOTS);
    slowest->plain = slowest->summary.sink;
    slowest->summary.sink =
        (struct pz_sink){.begin = begin, .end = end, .annotate = annotate, .sample = sample};
}

void pz_slowest_keep_routes(struct pz_slowest *slowest, const struct pz_service_names *names,
                            size_t max_routes)
{
    slowest->names = names;
    for (enum pz_unit unit = 0; unit < PZ_UNITS; unit++)
        slowest->routes[unit].max_routes = pz_min(max_routes, PZ_MAX_ROUTES);
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    if (pz_kind_of(*record) == PZ_SNAPSHOT_NODE)
        return slowest->plain.restore(sink, record, values);
    for (enum pz_unit unit = 0; slowest->names && unit < PZ_UNITS; unit++)
        if (!pz_route_table_restore(&slowest->routes[unit], unit, record))
            return false;
    return true;
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    if (!slowest->plain.restore_open_call(sink, call, node, values))
        return false;
    const uint64_t *record;
    while (call->item && pz_records_next(&values, &record)) {
        if (pz_is_value_kind(pz_kind_of(*record)) && !pz_is_valid_value(record))
            continue;
        struct pz_call_notes *notes = notes_of(slowest, call);
        if (!notes || !pz_words_add(&notes->values, record, pz_words_of(*record)))
            return false;
    }
    return true;
}

void pz_slowest_resume(struct pz_slowest *slowest)
{
    slowest->summary.sink.restore = restore;
    slowest->summary.sink.restore_open_call = restore_open_call;
}

bool pz_slowest_save_routes(const struct pz_slowest *slowest, struct pz_vector *words)
{
    for (enum pz_unit unit = 0; slowest->names && unit < PZ_UNITS; unit++)
        if (!pz_route_table_save(&slowest->routes[unit], unit, words))
            return false;
    return true;
}

/* Appends the rows that are not in `saved`, with their values. A call can be kept twice: for its
 * own zone, and inside a slow call of another. */
static bool save_rows(const struct pz_vector *kept, struct pz_map *saved, struct pz_vector *words)
{
    struct pz_records records = pz_records_in(kept);
    bool is_new = false;
    const uint64_t *record;
    while (pz_records_next(&records, &record)) {
        if (pz_kind_of(*record) == PZ_SNAPSHOT_ROW) {
            uint64_t id = (uint64_t)((const struct pz_row_record *)(record + 1))->call_id;
            is_new = !pz_map_get(saved, id);
            if (is_new && !pz_map_put(saved, id, saved))
                return false;
        }
        if (is_new && !pz_words_add(words, record, pz_words_of(*record)))
            return false;
    }
    return true;
}

/* Appends the held rows of the calls that are in `saved`, as far as the budget goes. */
static bool save_spawned(struct pz_slowest *slowest, struct pz_map *saved, struct pz_vector *words)
{
    const struct pz_map *held = &slowest->spawned.by_spawner;
    size_t limit = words->count + slowest->words_left;
    for (int round = 0; round < LATE_SPAWNS; round++) {
        for (size_t at = 0; at < held->capacity; at++) {
            struct pz_spawned *spawned = held->entries[at].value;
            if (!spawned || (round && spawned->is_saved))
                continue;
            spawned->is_saved =
                pz_map_get(saved, spawned->spawner) && words->count + spawned->rows.count <= limit;
            if (spawned->is_saved && !save_rows(&spawned->rows, saved, words))
                return false;
        }
    }
    return true;
}

bool pz_slowest_save(struct pz_slowest *slowest, struct pz_vector *words, uint64_t *rows)
{
    struct pz_map saved = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < slowest->by_name.capacity; at++) {
        const struct ranking *ranking = slowest->by_name.entries[at].value;
        for (size_t place = 0; ok && ranking && place < PZ_SLOWEST_CALLS; place++)
            ok = save_rows(&ranking->rows[place], &saved, words);
    }
    if (ok)
        ok = save_spawned(slowest, &saved, words);
    *rows = saved.count;
    pz_map_free(&saved);
    return ok;
}

void pz_slowest_free(struct pz_slowest *slowest)
{
    for (size_t at = 0; at < slowest->by_name.capacity; at++) {
        struct ranking *ranking = slowest->by_name.entries[at].value;
        for (size_t place = 0; ranking && place < PZ_SLOWEST_CALLS; place++)
            pz_vector_free(&ranking->rows[place]);
        free(ranking);
    }
    for (size_t at = 0; at < slowest->all_notes.count; at++) {
        struct pz_call_notes *notes = pz_vector_at(&slowest->all_notes, struct pz_call_notes *, at);
        if (notes) {
            pz_vector_free(&notes->values);
            pz_vector_free(&notes->rows);
        }
        free(notes);
    }
    for (enum pz_unit unit = 0; unit < PZ_UNITS; unit++)
        pz_route_table_free(&slowest->routes[unit]);
    pz_vector_free(&slowest->all_notes);
    pz_vector_free(&slowest->scratch);
    pz_spawned_rows_free(&slowest->spawned);
    pz_map_free(&slowest->by_name);
    pz_summary_free(&slowest->summary);
}
