#include "replay/slowest.h"

#include "replay/row.h"
#include "replay/values.h"

enum { MAX_THREAD_ROOTS = 64, MAX_WORDS_PER_CALL = 1 << 17 };

/* The slowest calls of one name. A free place has no rows. */
struct ranking {
    uint64_t threshold_ns; /* to get in */
    size_t fastest;
    uint64_t durations_ns[PZ_SLOWEST_CALLS];
    struct pz_vector rows[PZ_SLOWEST_CALLS];
};

static struct pz_call_notes *notes_of(struct pz_slowest *slowest, struct pz_replayed_call *call)
{
    if (call->notes)
        return call->notes;
    struct pz_call_notes *notes = slowest->spare_notes;
    if (notes) {
        slowest->spare_notes = notes->next_spare;
        return call->notes = notes;
    }
    void **place = pz_vector_push(&slowest->all_notes, void *);
    return place ? call->notes = *place = calloc(1, sizeof *notes) : NULL;
}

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
    return notes && pz_values_add(&notes->values, record);
}

static struct ranking *ranking_of(struct pz_slowest *slowest, struct pz_node *node)
{
    struct ranking *ranking = pz_map_get(&slowest->by_name, node->name);
    if (!ranking && (ranking = calloc(1, sizeof *ranking)) &&
        !pz_map_put(&slowest->by_name, node->name, ranking)) {
        free(ranking);
        return NULL;
    }
    return node->notes = ranking;
}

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
    struct pz_row_record *row = pz_words_begin(words, PZ_SNAPSHOT_ROW, 0, pz_row_bytes(catalog));
    if (!row)
        return false;
    pz_row_begin(row, catalog, &ending.call->state);
    pz_row_end(row, catalog, ending.thread, &ending.call->state, ending.result);
    return !notes ||
           (pz_words_add(words, notes->values.items, notes->values.count) &&
            pz_words_add(words, notes->rows.items, with_children ? notes->rows.count : 0));
}

static size_t words_for(const struct pz_slowest *slowest, const struct pz_call_notes *notes,
                        bool with_children)
{
    size_t own = 1 + pz_row_bytes(slowest->summary.catalog) / 8;
    return own + (notes ? notes->values.count + (with_children ? notes->rows.count : 0) : 0);
}

/* As room runs short, children are given up first, so that every zone can have its calls. */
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

static bool pass_to_parent(struct pz_slowest *slowest, struct pz_replayed_call *parent,
                           struct ending ending)
{
    struct pz_call_notes *notes = notes_of(slowest, parent);
    if (!notes)
        return false;
    size_t room = slowest->words_per_call - notes->rows.count;
    notes->full = words_for(slowest, ending.call->notes, false) > room;
    return notes->full || add_rows(slowest, &notes->rows, ending,
                                   words_for(slowest, ending.call->notes, true) <= room);
}

static PZ_NOINLINE bool keep(struct pz_slowest *slowest, struct ending ending,
                             struct pz_replayed_call *parent)
{
    struct pz_node *node = ending.call->item;
    struct ranking *ranking = node->notes ? node->notes : ranking_of(slowest, node);
    bool ok = ranking;
    if (ok && ending.result->status != PZ_UNFINISHED)
        ok = (ending.result->duration_ns < ranking->threshold_ns ||
              rank(slowest, ranking, ending)) &&
             (!parent || pass_to_parent(slowest, parent, ending));
    if (ending.call->notes)
        release_notes(slowest, ending.call->notes);
    return ok;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_slowest *slowest = (struct pz_slowest *)sink;
    const struct ranking *ranking = ((const struct pz_node *)call->item)->notes;
    struct pz_replayed_call *parent = call->enclosing;
    if (!parent || !call->state.parent_id || parent->state.id != call->state.parent_id ||
        parent->state.flags & PZ_CALL_ENDED ||
        (parent->notes && ((struct pz_call_notes *)parent->notes)->full))
        parent = NULL;
    if ((parent || call->notes || !ranking || result->duration_ns >= ranking->threshold_ns) &&
        !keep(slowest, (struct ending){thread, call, result}, parent))
        return false;
    return pz_summary_end(&slowest->summary, call, result);
}

void pz_slowest_init(struct pz_slowest *slowest, const struct pz_catalog *catalog, size_t words)
{
    *slowest = (struct pz_slowest){.words_left = words,
                                   .words_per_call = pz_min(words / 8, MAX_WORDS_PER_CALL)};
    pz_summary_init(&slowest->summary, catalog, MAX_THREAD_ROOTS);
    slowest->summary.sink = (struct pz_sink){.begin = begin, .end = end, .annotate = annotate};
}

static bool save_rows(const struct pz_vector *kept, struct pz_map *saved, struct pz_vector *words)
{
    struct pz_records records = pz_records_in(kept);
    bool is_new = false;
    for (const uint64_t *record; (record = pz_records_next(&records));) {
        if (pz_kind_of(*record) == PZ_SNAPSHOT_ROW) {
            uint64_t id = (uint64_t)((const struct pz_row_record *)(record + 1))->call_id;
            if ((is_new = !pz_map_get(saved, id)) && !pz_map_put(saved, id, saved))
                return false;
        }
        if (is_new && !pz_words_add(words, record, pz_words_of(*record)))
            return false;
    }
    return true;
}

bool pz_slowest_save(const struct pz_slowest *slowest, struct pz_vector *words, uint64_t *rows)
{
    struct pz_map saved = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < slowest->by_name.capacity; at++) {
        const struct ranking *ranking = slowest->by_name.entries[at].value;
        for (size_t place = 0; ok && ranking && place < PZ_SLOWEST_CALLS; place++)
            ok = save_rows(&ranking->rows[place], &saved, words);
    }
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
    pz_vector_free(&slowest->all_notes);
    pz_map_free(&slowest->by_name);
    pz_summary_free(&slowest->summary);
}
