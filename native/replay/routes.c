/* Adds up calls by their tags. A call's `item` is the id of its parent or else of its spawner, and
 * a request's `notes` are its tags so far. A false result means that memory ran out. */

#include "replay/routes.h"

#include "format/checksum.h"

enum { MAX_ROUTES = 4096, FIRST_CLIENT_ERROR = 400, FIRST_SERVER_ERROR = 500 };

struct request {
    struct pz_route_label labels[PZ_ROUTE_LABELS];
    int64_t status, wait_ns; /* negative if they are not set */
};

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_routes *routes = (struct pz_routes *)sink;
    uint64_t above = parent ? parent->state.id : pz_spawner_of(thread);
    call->item = (void *)(uintptr_t)above;
    if (!pz_map_get(&routes->zones, call->state.zone))
        return true;

    struct request *request = pz_pool_take(&routes->open_calls);
    if (!request)
        return false;
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++)
        request->labels[at].size = 0;
    request->status = request->wait_ns = -1;
    call->notes = request;
    return true;
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)sink, (void)node, (void)values;
    call->item = call->notes = NULL;
    return true;
}

static void set_label(struct pz_route_label *label, const uint64_t *record)
{
    bool is_text = pz_value_type_in(record) == PZ_TEXT;
    label->size = is_text ? pz_min(record[1], PZ_LABEL_BYTES) : 0;
    memcpy(label->text, record + 2, label->size);
    /* The last word is hashed whole. */
    memset(label->text + label->size, 0, pz_words_for(label->size) * 8 - label->size);
}

static int64_t integer_in(const uint64_t *record)
{
    return pz_value_type_in(record) == PZ_INT ? (int64_t)record[1] : -1;
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    const uint32_t *keys = ((struct pz_routes *)sink)->keys;
    struct request *request = call->notes;
    if (!request || pz_kind_of(*record) != PZ_TAG)
        return true;
    uint32_t key = pz_id_in(record);
    if (key == keys[PZ_ROUTE_NAME])
        set_label(&request->labels[PZ_ROUTE_NAME], record);
    else if (key == keys[PZ_ROUTE_METHOD])
        set_label(&request->labels[PZ_ROUTE_METHOD], record);
    else if (key == keys[PZ_ROUTE_STATUS])
        request->status = integer_in(record);
    else if (key == keys[PZ_ROUTE_WAIT])
        request->wait_ns = integer_in(record);
    return true;
}

static bool is_route_of(const struct pz_route *route, const struct request *request)
{
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++) {
        const struct pz_route_label *a = &route->labels[at], *b = &request->labels[at];
        if (a->size != b->size || memcmp(a->text, b->text, a->size))
            return false;
    }
    return true;
}

static struct pz_route *add_route(struct pz_routes *routes)
{
    struct pz_route *route = calloc(1, sizeof *route);
    if (!route || !pz_vector_push_pointer(&routes->routes, route)) {
        free(route);
        return NULL;
    }
    route->durations.min_ns = route->waits.min_ns = UINT64_MAX;
    return route;
}

/* Finds or adds the request's route. Returns NULL if memory runs out. */
static struct pz_route *route_of(struct pz_routes *routes, const struct request *request)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++)
        hash = pz_checksum(request->labels[at].text, pz_words_for(request->labels[at].size), hash);
    struct pz_route *route;
    /* A route whose hash is another's takes the next number. */
    for (; (route = pz_map_get(&routes->by_hash, hash)); hash++)
        if (is_route_of(route, request))
            return route;

    if (routes->by_hash.count == MAX_ROUTES) {
        if (!routes->overflow)
            routes->overflow = add_route(routes);
        return routes->overflow;
    }
    route = add_route(routes);
    if (!route)
        return NULL;
    memcpy(route->labels, request->labels, sizeof route->labels);
    return pz_map_put(&routes->by_hash, hash, route) ? route : NULL;
}

static bool add_duration(struct pz_durations *durations, uint64_t ns)
{
    durations->total_ns += ns;
    durations->min_ns = pz_min(durations->min_ns, ns);
    durations->max_ns = pz_max(durations->max_ns, ns);
    return pz_histogram_add(&durations->histogram, pz_bucket_of(ns), 1);
}

static bool add_request(struct pz_route *route, const struct request *request,
                        const struct pz_call_result *result)
{
    if (result->status == PZ_CANCELLED)
        route->cancelled++;
    else if (result->status == PZ_ERROR || request->status >= FIRST_SERVER_ERROR)
        route->errors++;
    else if (request->status >= FIRST_CLIENT_ERROR)
        route->client_errors++;
    if (request->status >= 0)
        route->with_status++;
    if (request->wait_ns >= 0 && !add_duration(&route->waits, (uint64_t)request->wait_ns))
        return false;
    return add_duration(&route->durations, result->duration_ns);
}

static bool end_request(struct pz_routes *routes, const struct pz_replayed_call *call,
                        const struct pz_call_result *result, uintptr_t queries)
{
    bool is_chosen = pz_sink_takes(&routes->sink, call->state.id);
    if (!is_chosen || result->status == PZ_UNFINISHED || (routes->replays && !queries))
        return true;
    struct pz_route *route = route_of(routes, call->notes);
    if (!route)
        return false;
    route->queries += queries;
    return routes->replays ? true : add_request(route, call->notes, result);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_routes *routes = (struct pz_routes *)sink;
    struct pz_map *inside = &routes->queries_inside;
    uintptr_t queries = inside->count ? (uintptr_t)pz_map_take(inside, call->state.id) : 0;
    if (call->notes) {
        bool ok = end_request(routes, call, result, queries);
        pz_pool_give(&routes->open_calls, call->notes);
        return ok;
    }
    /* A query inside another is the same one, seen by both an ORM and its driver. */
    if (pz_map_get(&routes->query_zones, call->state.zone))
        queries = routes->replays ? 0 : 1;
    uint64_t above = (uintptr_t)call->item;
    if (!queries || !above)
        return true;
    routes->queries_moved = true;
    return pz_map_put(inside, above, (void *)((uintptr_t)pz_map_get(inside, above) + queries));
}

void pz_routes_init(struct pz_routes *routes)
{
    *routes = (struct pz_routes){.sink = {.begin = begin,
                                          .end = end,
                                          .annotate = annotate,
                                          .restore_open_call = restore_open_call,
                                          .can_sift = true},
                                 .open_calls = {.item_bytes = sizeof(struct request)}};
}

bool pz_routes_need_replay(struct pz_routes *routes)
{
    bool may_move_further = routes->queries_moved && routes->queries_inside.count;
    routes->queries_moved = false;
    routes->replays++;
    /* The limit is for a damaged file, whose spawners may form a cycle. */
    return may_move_further && routes->replays <= PZ_MAX_PATH_LENGTH;
}

void pz_routes_free(struct pz_routes *routes)
{
    for (size_t at = 0; at < routes->routes.count; at++) {
        struct pz_route *route = pz_vector_at(&routes->routes, struct pz_route *, at);
        free(route->durations.histogram.counts);
        free(route->waits.histogram.counts);
        free(route);
    }
    pz_vector_free(&routes->routes);
    pz_pool_free(&routes->open_calls);
    pz_map_free(&routes->zones);
    pz_map_free(&routes->query_zones);
    pz_map_free(&routes->by_hash);
    pz_map_free(&routes->queries_inside);
}
