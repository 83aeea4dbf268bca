/* Links calls to those above them, resolves the links, and carries them over a checkpoint. */

#include "replay/lineage.h"

#include "format/checksum.h"

enum { PAGE_IDS = 512, MAX_LABELS_IN_PLACE = 4096, MAX_CARRIED_LINKS = 1 << 16 };
enum { CARRIED_FLAGS = PZ_LINK_RESOLVED | PZ_LINK_FINISHED | PZ_LINK_OF_TASK_CALL };
#define MINUTE_NS UINT64_C(60000000000)

_Static_assert(sizeof((struct pz_link_record *)0)->labels == 2 * PZ_LINK_LABELS, "labels");

/* ---- Labels ---- */

static bool find_label(struct pz_lineage *lineage, size_t place, const uint64_t *tag,
                       uint16_t *label)
{
    size_t words = pz_words_of(*tag);
    uint64_t hash = pz_checksum(tag, words, 0);
    /* A value whose hash is another's takes the next number. */
    for (; (*label = (uint16_t)(uintptr_t)pz_map_get(&lineage->labels_by_hash, hash)); hash++) {
        const uint64_t *known = pz_lineage_value(lineage, *label);
        if (*known == *tag && !memcmp(known, tag, words * 8))
            return true;
    }
    uint32_t *count = &lineage->label_counts[place < PZ_LINK_GIVEN ? place : place - PZ_LINK_GIVEN];
    *label = PZ_LABEL_OTHER;
    if (*count == MAX_LABELS_IN_PLACE)
        return true;
    ++*count;
    struct pz_vector *copy = pz_vector_push(&lineage->labels, struct pz_vector);
    if (!copy)
        return false;
    *copy = (struct pz_vector){0};
    *label = (uint16_t)(PZ_FIRST_LABEL + lineage->labels.count - 1);
    return pz_words_add(copy, tag, words) &&
           pz_map_put(&lineage->labels_by_hash, hash, (void *)(uintptr_t)*label);
}

/* `bits` is the number, or the size of the text. */
static bool label_value(struct pz_lineage *lineage, size_t place, enum pz_value_type type,
                        uint64_t bits, const void *text, uint16_t *label)
{
    size_t size = type == PZ_TEXT ? pz_min(bits, PZ_ROUTE_LABEL_BYTES) : 0;
    bool is_of_route = place >= PZ_LINK_ROUTE && place < PZ_LINK_GIVEN;
    *label = PZ_LABEL_UNSET;
    if (type == PZ_NONE || (is_of_route && !size))
        return true;
    uint64_t tag[2 + PZ_ROUTE_LABEL_BYTES / 8];
    size_t words = 2 + pz_words_for(size);
    tag[words - 1] = 0;
    tag[0] = pz_long(PZ_TAG, words, pz_value_arg(0, type));
    tag[1] = type == PZ_TEXT ? size : bits;
    memcpy(tag + 2, text, size);
    return find_label(lineage, place, tag, label);
}

bool pz_lineage_label(struct pz_lineage *lineage, size_t place, const struct pz_route_label *text,
                      uint16_t *label)
{
    return label_value(lineage, place, PZ_TEXT, text->size, text->text, label);
}

static bool set_label(struct pz_lineage *lineage, struct pz_link_record *link, size_t place,
                      const uint64_t *value)
{
    return label_value(lineage, place, pz_value_type_in(value), value[1], value + 2,
                       &link->labels[place]);
}

/* ---- Links. A pointer to one is valid until the next is added. ---- */

static struct pz_link_record *link_at(const struct pz_lineage *lineage, size_t at)
{
    return &pz_vector_at(&lineage->links, struct pz_link_record, at);
}

static struct pz_link_record *find_link(struct pz_lineage *lineage, uint64_t id)
{
    if (!lineage->page || lineage->page_number != id / PAGE_IDS) {
        lineage->page_number = id / PAGE_IDS;
        lineage->page = pz_map_get(&lineage->pages, lineage->page_number);
    }
    uint32_t number = lineage->page ? lineage->page[id % PAGE_IDS] : 0;
    return number ? link_at(lineage, number - 1) : NULL;
}

static struct pz_link_record *find_or_add_link(struct pz_lineage *lineage, uint64_t id)
{
    struct pz_link_record *link = find_link(lineage, id);
    if (link)
        return link;
    if (!lineage->page) {
        uint32_t *page = calloc(PAGE_IDS, sizeof *page);
        if (!page || !pz_map_put(&lineage->pages, lineage->page_number, page)) {
            free(page);
            return NULL;
        }
        lineage->page = page;
    }
    link = pz_vector_push(&lineage->links, struct pz_link_record);
    if (!link)
        return NULL;
    *link = (struct pz_link_record){.id = id, .unit = PZ_UNITS};
    lineage->page[id % PAGE_IDS] = (uint32_t)lineage->links.count;
    return link;
}

static uint32_t minute_of(const struct pz_lineage *lineage, const struct pz_call_state *call)
{
    return (uint32_t)((call->start_ns + lineage->wall_shift_ns) / MINUTE_NS);
}

/* ---- The sink ---- */

static bool take_value(struct pz_lineage *lineage, struct pz_link_record *link,
                       const uint64_t *value)
{
    unsigned kind = pz_kind_of(*value);
    if ((kind != PZ_TAG && kind != PZ_ATTR) || !pz_is_valid_value(value))
        return true;
    bool ok = true;
    for (size_t at = 0; ok && at < PZ_CHOSEN_TAGS; at++)
        if (pz_id_in(value) == lineage->keys[at])
            ok = set_label(lineage, link, PZ_LINK_VALUES + at, value);
    for (size_t at = 0; ok && at < PZ_ROUTE_LABELS && link->unit < PZ_UNITS; at++)
        if (kind == PZ_TAG && pz_id_in(value) == lineage->names.keys[link->unit][at])
            ok = set_label(lineage, link, PZ_LINK_ROUTE + at, value);
    return ok;
}

static bool link_call(struct pz_lineage *lineage, const struct pz_call_state *call,
                      uint64_t spawner, struct pz_records values, uint32_t flags)
{
    struct pz_link_record *link = find_or_add_link(lineage, call->id);
    if (!link)
        return false;
    link->above = call->parent_id ? call->parent_id : spawner;
    link->minute = minute_of(lineage, call);
    link->unit = pz_unit_of(&lineage->names, pz_catalog_name_of(lineage->catalog, call->zone));
    link->flags = flags;
    if (pz_is_task_zone(lineage->catalog, call->zone)) {
        link->flags |= PZ_LINK_OF_TASK_CALL;
        return true;
    }
    const uint64_t *value;
    while (pz_records_next(&values, &value))
        if (!take_value(lineage, link, value))
            return false;
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    return link_call((struct pz_lineage *)sink, &call->state, pz_spawner_of(thread),
                     pz_records_in(&thread->attributes), PZ_LINK_SEEN | PZ_LINK_BEGUN);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    return link_call((struct pz_lineage *)sink, &call->state, pz_spawner_in(values), values,
                     PZ_LINK_SEEN);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_lineage *lineage = (struct pz_lineage *)sink;
    struct pz_link_record *link = find_link(lineage, call->state.id);
    return !link || link->flags & PZ_LINK_OF_TASK_CALL || take_value(lineage, link, record);
}

static bool annotate_spawner(struct pz_sink *sink, uint64_t spawner, const uint64_t *record)
{
    struct pz_lineage *lineage = (struct pz_lineage *)sink;
    for (size_t at = 0; at < PZ_CHOSEN_TAGS; at++) {
        if (pz_kind_of(*record) != PZ_TAG || pz_id_in(record) != lineage->keys[at])
            continue;
        struct pz_link_record *link = find_or_add_link(lineage, spawner);
        if (!link || !set_label(lineage, link, PZ_LINK_GIVEN + at, record))
            return false;
    }
    return true;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_link_record *link = find_link((struct pz_lineage *)sink, call->state.id);
    if (link && result->status != PZ_UNFINISHED)
        link->flags |= PZ_LINK_FINISHED | PZ_LINK_ENDED;
    return true;
}

static bool restore_link(struct pz_lineage *lineage, const struct pz_link_record *saved)
{
    struct pz_link_record *link = find_or_add_link(lineage, saved->id);
    if (!link)
        return false;
    size_t first_place = PZ_LINK_GIVEN;
    if (saved->flags & (PZ_LINK_RESOLVED | PZ_LINK_OF_TASK_CALL)) {
        first_place = 0;
        link->above = saved->above;
        link->minute = saved->minute;
        link->unit = pz_min(saved->unit, PZ_UNITS);
        link->flags = (saved->flags & CARRIED_FLAGS) | PZ_LINK_SEEN;
        if (link->flags & PZ_LINK_RESOLVED)
            link->flags |= PZ_LINK_ENDED;
    }
    for (size_t place = first_place; place < PZ_LINK_LABELS; place++) {
        const uint64_t *value = pz_map_get(&lineage->restored_labels, saved->labels[place]);
        link->labels[place] = pz_min(saved->labels[place], PZ_LABEL_UNKNOWN);
        if (value && !set_label(lineage, link, place, value))
            return false;
    }
    return true;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_lineage *lineage = (struct pz_lineage *)sink;
    const struct pz_link_record *link = pz_payload(record, sizeof *link);
    if (pz_kind_of(*record) == PZ_SNAPSHOT_LINK && link)
        return restore_link(lineage, link);
    const uint64_t *value;
    if (pz_kind_of(*record) != PZ_SNAPSHOT_LABEL || !pz_records_next(&values, &value) ||
        !pz_is_valid_value(value))
        return true;
    return pz_map_put(&lineage->restored_labels, pz_arg_of(*record), (void *)(uintptr_t)value);
}

void pz_lineage_init(struct pz_lineage *lineage, const struct pz_catalog *catalog,
                     uint64_t wall_shift_ns)
{
    *lineage = (struct pz_lineage){.sink = {.begin = begin,
                                            .end = end,
                                            .annotate = annotate,
                                            .annotate_spawner = annotate_spawner,
                                            .restore = restore,
                                            .restore_open_call = restore_open_call},
                                   .catalog = catalog,
                                   .wall_shift_ns = wall_shift_ns};
    pz_service_names_find(&lineage->names, catalog);
}

/* ---- Resolving ---- */

static const struct pz_link_record OF_NO_CALL = {.unit = PZ_UNITS};
static const struct pz_link_record OF_LOST_CALL = {.labels = {PZ_LABEL_UNKNOWN, PZ_LABEL_UNKNOWN},
                                                   .unit = PZ_UNITS};

/* A unit takes what its spawned tasks set, unless it has set that itself. But one that has not
 * finished has only the route with which it began. recording/tags.py does the same for rows. */
static void take_given(const struct pz_lineage *lineage, struct pz_link_record *link)
{
    for (size_t at = 0; at < PZ_CHOSEN_TAGS; at++) {
        uint16_t given = link->labels[PZ_LINK_GIVEN + at];
        bool is_route = lineage->keys[at] == lineage->names.keys[PZ_UNIT_REQUEST][PZ_ROUTE_NAME];
        bool wins = is_route && !(link->flags & PZ_LINK_FINISHED);
        if (given && (wins || !link->labels[PZ_LINK_VALUES + at]))
            link->labels[PZ_LINK_VALUES + at] = given;
    }
}

static void inherit(const struct pz_lineage *lineage, struct pz_link_record *link,
                    const struct pz_link_record *above)
{
    if (link->unit < PZ_UNITS) {
        take_given(lineage, link);
    } else if (above->unit < PZ_UNITS) {
        link->unit = above->unit;
        link->flags =
            (link->flags & ~(uint32_t)PZ_LINK_FINISHED) | (above->flags & PZ_LINK_FINISHED);
        memcpy(&link->labels[PZ_LINK_ROUTE], &above->labels[PZ_LINK_ROUTE],
               PZ_ROUTE_LABELS * sizeof *link->labels);
    }
    if (above->unit < PZ_UNITS)
        link->minute = above->minute;
    for (size_t place = PZ_LINK_VALUES; place < PZ_LINK_ROUTE; place++)
        if (!link->labels[place])
            link->labels[place] = above->labels[place];
}

static struct pz_link_record *link_above(struct pz_lineage *lineage,
                                         const struct pz_link_record *link)
{
    struct pz_link_record *above = link->above ? find_link(lineage, link->above) : NULL;
    return above && above->flags & PZ_LINK_SEEN ? above : NULL;
}

/* Each link is marked on the way up, which ends the cycles that a damaged file can have. */
bool pz_lineage_resolve(struct pz_lineage *lineage)
{
    struct pz_vector chain = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < lineage->links.count; at++) {
        struct pz_link_record *link = link_at(lineage, at);
        for (; ok && link && !(link->flags & PZ_LINK_RESOLVED); link = link_above(lineage, link)) {
            link->flags |= PZ_LINK_RESOLVED;
            ok = pz_vector_push_pointer(&chain, link);
        }
        for (const struct pz_link_record *above = link; chain.count; above = link) {
            link = pz_vector_at(&chain, struct pz_link_record *, --chain.count);
            if (!above)
                above = link->above ? &OF_LOST_CALL : &OF_NO_CALL;
            inherit(lineage, link, above);
        }
    }
    pz_vector_free(&chain);
    return ok;
}

struct pz_link_record pz_lineage_of(struct pz_lineage *lineage, const struct pz_call_state *call)
{
    const struct pz_link_record *link = find_link(lineage, call->id);
    if (link && link->flags & PZ_LINK_SEEN)
        return *link;
    struct pz_link_record lost = OF_LOST_CALL;
    lost.minute = minute_of(lineage, call);
    return lost;
}

bool pz_lineage_list_open(const struct pz_lineage *lineage, struct pz_vector *minutes)
{
    for (size_t at = 0; at < lineage->links.count; at++) {
        const struct pz_link_record *link = link_at(lineage, at);
        uint64_t minute = link->minute;
        bool is_open = link->flags & PZ_LINK_SEEN && !(link->flags & PZ_LINK_ENDED);
        if (is_open && !pz_words_add(minutes, &minute, 1))
            return false;
    }
    return true;
}

/* ---- Saving ---- */

static void mark_open(struct pz_lineage *lineage, const struct pz_replayed_call *call)
{
    struct pz_link_record *link = call ? find_link(lineage, call->state.id) : NULL;
    if (link)
        link->flags |= PZ_LINK_OPEN;
}

/* Whether a link's call is still to be added to the history. */
static bool is_pending(const struct pz_link_record *link, const struct pz_map *serials)
{
    return link->flags & PZ_LINK_OPEN ||
           (link->flags & PZ_LINK_BEGUN && !pz_map_get(serials, link->id / PZ_BLOCK_WORDS));
}

static bool save_label(const struct pz_lineage *lineage, uint16_t label, struct pz_map *saved,
                       struct pz_vector *words)
{
    if (label < PZ_FIRST_LABEL || pz_map_get(saved, label))
        return true;
    const uint64_t *value = pz_lineage_value(lineage, label);
    uint64_t head = pz_long(PZ_SNAPSHOT_LABEL, 1, label);
    return pz_map_put(saved, label, saved) && pz_words_add(words, &head, 1) &&
           pz_words_add(words, value, pz_words_of(*value));
}

/* A pending call will be linked again, so its record has only what would then be missing: what it
 * has been given, or for a task call, which a checkpoint hides, its spawner. Returns false if the
 * link needs no record. */
static bool to_carry(struct pz_link_record *link, const struct pz_map *serials)
{
    if (!is_pending(link, serials)) {
        bool is_needed = link->flags & PZ_LINK_NEEDED;
        link->above = 0;
        link->flags &= PZ_LINK_RESOLVED | PZ_LINK_FINISHED;
        return is_needed;
    }
    bool is_open_task = link->flags & PZ_LINK_OF_TASK_CALL && link->flags & PZ_LINK_OPEN;
    link->flags = is_open_task ? PZ_LINK_OF_TASK_CALL : 0;
    link->unit = PZ_UNITS;
    memset(link->labels, 0, PZ_LINK_GIVEN * sizeof *link->labels);
    return is_open_task || link->labels[PZ_LINK_GIVEN] || link->labels[PZ_LINK_GIVEN + 1];
}

bool pz_lineage_save(struct pz_lineage *lineage, const struct pz_replay *folded,
                     const struct pz_map *serials, struct pz_vector *words)
{
    for (size_t at = 0; at < folded->paused.capacity; at++)
        mark_open(lineage, folded->paused.entries[at].value);
    for (size_t at = 0; at < folded->threads.count; at++) {
        const struct pz_replayed_call *call = pz_replay_thread_at(folded, at)->top;
        for (; call->below; call = call->below)
            mark_open(lineage, call);
    }
    for (size_t at = 0; at < lineage->links.count; at++) {
        const struct pz_link_record *link = link_at(lineage, at);
        struct pz_link_record *above = is_pending(link, serials) ? link_above(lineage, link) : NULL;
        if (above)
            above->flags |= PZ_LINK_NEEDED;
    }

    struct pz_map labels = {0};
    size_t carried = 0;
    bool ok = true;
    for (size_t at = 0; ok && at < lineage->links.count && carried < MAX_CARRIED_LINKS; at++) {
        struct pz_link_record link = *link_at(lineage, at);
        if (!to_carry(&link, serials))
            continue;
        carried++;
        for (size_t place = 0; ok && place < PZ_LINK_LABELS; place++)
            ok = save_label(lineage, link.labels[place], &labels, words);
        void *record = ok ? pz_words_begin(words, PZ_SNAPSHOT_LINK, 0, sizeof link) : NULL;
        if (record)
            memcpy(record, &link, sizeof link);
        ok = record != NULL;
    }
    pz_map_free(&labels);
    return ok;
}

void pz_lineage_free(struct pz_lineage *lineage)
{
    for (size_t at = 0; at < lineage->pages.capacity; at++)
        free(lineage->pages.entries[at].value);
    for (size_t at = 0; at < lineage->labels.count; at++)
        pz_vector_free(&pz_vector_at(&lineage->labels, struct pz_vector, at));
    pz_map_free(&lineage->pages);
    pz_map_free(&lineage->labels_by_hash);
    pz_map_free(&lineage->restored_labels);
    pz_vector_free(&lineage->labels);
    pz_vector_free(&lineage->links);
}
