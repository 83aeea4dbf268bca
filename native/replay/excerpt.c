#include "replay/excerpt.h"

static const struct pz_row_record *row_in(const uint64_t *record)
{
    bool is_row = pz_kind_of(*record) == PZ_SNAPSHOT_ROW;
    return is_row ? pz_payload(record, sizeof(struct pz_row_record)) : NULL;
}

static bool has_span(const struct pz_excerpt *excerpt)
{
    return excerpt->span.from_ns < excerpt->span.to_ns;
}

static bool take_if(struct pz_excerpt *excerpt, uint64_t id, bool wanted)
{
    return !wanted || pz_ids_add(&excerpt->ids, id);
}

static bool take_child(struct pz_excerpt *excerpt, uint64_t id, uint64_t parent_id)
{
    return take_if(excerpt, id, !has_span(excerpt) && pz_ids_contain(&excerpt->ids, parent_id));
}

static bool take_overlapping(struct pz_excerpt *excerpt, uint64_t id, uint64_t thread,
                             uint64_t start_ns, uint64_t duration_ns)
{
    bool goes_by_time = has_span(excerpt) && (excerpt->first_frame < 0 || !pz_is_queue(thread));
    return take_if(excerpt, id,
                   goes_by_time && start_ns < excerpt->span.to_ns &&
                       start_ns + duration_ns >= excerpt->span.from_ns);
}

static bool take_launched(struct pz_excerpt *excerpt, uint64_t id, const uint64_t *record)
{
    const struct pz_launch_record *launch = pz_launch_in(record);
    return !launch || (take_child(excerpt, id, launch->call) &&
                       take_if(excerpt, id,
                               excerpt->first_frame >= 0 && launch->frame >= excerpt->first_frame &&
                                   launch->frame <= excerpt->last_frame));
}

static bool take_by_values(struct pz_excerpt *excerpt, uint64_t id, struct pz_records values)
{
    for (const uint64_t *record; (record = pz_records_next(&values));)
        if (!take_launched(excerpt, id, record))
            return false;
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)thread, (void)parent;
    return take_child((struct pz_excerpt *)sink, call->state.id, call->state.parent_id);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    return take_overlapping((struct pz_excerpt *)sink, call->state.id, call->state.thread,
                            call->state.start_ns, result->duration_ns);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    return take_launched((struct pz_excerpt *)sink, call->state.id, record);
}

struct link {
    uint64_t id, parent_id;
};

static bool take_later(struct pz_excerpt *excerpt, uint64_t id, uint64_t parent_id)
{
    struct link *link = pz_vector_push(&excerpt->links, struct link);
    if (link)
        *link = (struct link){id, parent_id};
    return link;
}

static int by_id(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* A snapshot lists its calls in any order, but a parent has the lower id. */
static bool snapshot_loaded(struct pz_sink *sink)
{
    struct pz_excerpt *excerpt = (struct pz_excerpt *)sink;
    struct link *links = excerpt->links.items;
    bool ok = true;
    if (links)
        qsort(links, excerpt->links.count, sizeof *links, by_id);
    for (size_t at = 0; ok && at < excerpt->links.count; at++)
        ok = take_child(excerpt, links[at].id, links[at].parent_id);
    pz_vector_free(&excerpt->links);
    return ok;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_excerpt *excerpt = (struct pz_excerpt *)sink;
    const struct pz_row_record *row = row_in(record);
    uint64_t id = row ? (uint64_t)row->call_id : 0;
    return !row || (take_later(excerpt, id, (uint64_t)row->parent_id) &&
                    take_by_values(excerpt, id, values) &&
                    take_overlapping(excerpt, id, (uint64_t)row->thread, (uint64_t)row->start_ns,
                                     (uint64_t)row->duration_ns));
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    return take_later((struct pz_excerpt *)sink, call->state.id, call->state.parent_id) &&
           take_by_values((struct pz_excerpt *)sink, call->state.id, values);
}

void pz_excerpt_init(struct pz_excerpt *excerpt)
{
    *excerpt = (struct pz_excerpt){.sink = {.begin = begin,
                                            .end = end,
                                            .annotate = annotate,
                                            .restore = restore,
                                            .restore_open_call = restore_open_call,
                                            .snapshot_loaded = snapshot_loaded},
                                   .first_frame = -1};
}

static int slowest_first(const void *left, const void *right)
{
    const struct pz_ranked *a = left, *b = right;
    return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static bool rank(struct pz_ranking *ranking, uint32_t zone, struct pz_ranked call)
{
    if (!pz_map_get(&ranking->zones, zone))
        return true;
    struct pz_vector *calls = &ranking->calls;
    if (calls->count > 2 * ranking->count + 16) {
        qsort(calls->items, calls->count, sizeof call, slowest_first);
        calls->count = ranking->count;
        ranking->threshold_ns = pz_vector_at(calls, struct pz_ranked, calls->count).duration_ns;
    }
    if (call.duration_ns < ranking->threshold_ns)
        return true;
    struct pz_ranked *place = pz_vector_push(calls, struct pz_ranked);
    if (place)
        *place = call;
    return place;
}

static bool begin_ranked(struct pz_sink *sink, struct pz_replayed_thread *thread,
                         struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)sink, (void)thread, (void)call, (void)parent;
    return true;
}

static bool end_ranked(struct pz_sink *sink, struct pz_replayed_thread *thread,
                       const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    return result->status == PZ_UNFINISHED ||
           rank((struct pz_ranking *)sink, call->state.zone,
                (struct pz_ranked){result->duration_ns, call->state.id});
}

static bool restore_ranked(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    (void)values;
    const struct pz_row_record *row = row_in(record);
    return !row || rank((struct pz_ranking *)sink, (uint32_t)row->zone,
                        (struct pz_ranked){(uint64_t)row->duration_ns, (uint64_t)row->call_id});
}

void pz_ranking_init(struct pz_ranking *ranking, size_t count)
{
    *ranking = (struct pz_ranking){
        .sink = {.begin = begin_ranked, .end = end_ranked, .restore = restore_ranked},
        .count = count};
}

void pz_ranking_free(struct pz_ranking *ranking)
{
    pz_map_free(&ranking->zones);
    pz_vector_free(&ranking->calls);
}
