/* Adds up calls by their tags. A call's `item` is the id of its parent or else of its spawner, and
 * a request's `notes` are its tags so far. A false result means that memory ran out. */

#include "replay/routes.h"

struct open_request {
    struct pz_unit_tags tags;
    bool has_all_queries;
};

/* `values` are those that a snapshot has for the call. */
static bool open_call(struct pz_routes *routes, struct pz_replayed_call *call, uint64_t above,
                      const struct pz_records *values)
{
    call->item = (void *)(uintptr_t)above;
    if (!pz_map_get(&routes->zones, call->state.zone))
        return true;
    struct open_request *request = pz_pool_take(&routes->open_calls);
    if (!request)
        return false;
    pz_unit_tags_init(&request->tags, routes->keys, values ? *values : (struct pz_records){0});
    request->has_all_queries = !values;
    call->notes = request;
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    uint64_t above = parent ? parent->state.id : pz_spawner_of(thread);
    if (call->state.flags & PZ_CALL_MADE_UP)
        above = 0;
    return open_call((struct pz_routes *)sink, call, above, NULL);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    uint64_t above = call->state.parent_id ? call->state.parent_id : pz_spawner_in(values);
    return open_call((struct pz_routes *)sink, call, above, &values);
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    (void)values;
    struct pz_routes *routes = (struct pz_routes *)sink;
    if (pz_begins_checkpoint(record))
        routes->without_aggregated_totals = true;
    if (routes->without_aggregated_totals || routes->replays)
        return true;
    return pz_route_table_restore(&routes->table, routes->unit, record);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct open_request *request = call->notes;
    if (request)
        pz_unit_tags_annotate(&request->tags, ((struct pz_routes *)sink)->keys, record);
    return true;
}

static bool end_request(struct pz_routes *routes, const struct pz_replayed_call *call,
                        const struct pz_call_result *result, uintptr_t queries)
{
    bool is_chosen = pz_sink_takes(&routes->sink, call->state.id);
    if (!is_chosen || result->status == PZ_UNFINISHED || (routes->replays && !queries))
        return true;
    const struct open_request *request = call->notes;
    struct pz_route *route = pz_route_table_find(&routes->table, &request->tags);
    if (!route)
        return false;
    if (request->has_all_queries)
        route->totals.counts[PZ_ROUTE_QUERIES] += queries;
    if (routes->replays)
        return true;
    if (request->has_all_queries)
        route->totals.counts[PZ_ROUTE_QUERIED_CALLS]++;
    return pz_route_totals_add(&route->totals, &request->tags, result);
}

static bool add_queries(struct pz_routes *routes, uint64_t call, uintptr_t queries)
{
    struct pz_map *inside = &routes->queries_inside;
    routes->queries_moved = true;
    return pz_map_put(inside, call, (void *)((uintptr_t)pz_map_get(inside, call) + queries));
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
    return add_queries(routes, above, queries);
}

void pz_routes_init(struct pz_routes *routes)
{
    *routes = (struct pz_routes){.sink = {.begin = begin,
                                          .end = end,
                                          .annotate = annotate,
                                          .restore = restore,
                                          .restore_open_call = restore_open_call,
                                          .can_sift = true,
                                          .needs = PZ_NEEDS_DESCENDANTS},
                                 .table = {.max_routes = PZ_MAX_ROUTES},
                                 .open_calls = {.item_bytes = sizeof(struct open_request)}};
}

bool pz_routes_choose(struct pz_routes *routes, const struct pz_catalog *catalog, enum pz_unit unit)
{
    struct pz_service_names names;
    pz_service_names_find(&names, catalog);
    routes->unit = unit;
    memcpy(routes->keys, names.keys[unit], sizeof routes->keys);
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *zone =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        if (zone->kind != PZ_DEFINE_ZONE)
            continue;
        uint32_t name = pz_catalog_name_of(catalog, zone->id);
        if (name == names.zones[unit] && !pz_map_put(&routes->zones, zone->id, routes))
            return false;
        if (name == names.query_zone && !pz_map_put(&routes->query_zones, zone->id, routes))
            return false;
    }
    return true;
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
    pz_route_table_free(&routes->table);
    pz_pool_free(&routes->open_calls);
    pz_map_free(&routes->zones);
    pz_map_free(&routes->query_zones);
    pz_map_free(&routes->queries_inside);
}

/* ---- In parts. Queries that miss their request in one are left for the next replay. ---- */

/* A part borrows the whole's zones. */
static struct pz_sink *make_part(const struct pz_sink *sink)
{
    const struct pz_routes *whole = (const struct pz_routes *)sink;
    struct pz_routes *routes = malloc(sizeof *routes);
    if (!routes)
        return NULL;
    pz_routes_init(routes);
    routes->sink.only = sink->only;
    routes->zones = whole->zones;
    routes->query_zones = whole->query_zones;
    memcpy(routes->keys, whole->keys, sizeof routes->keys);
    return &routes->sink;
}

static void free_part(struct pz_sink *sink)
{
    struct pz_routes *routes = (struct pz_routes *)sink;
    routes->zones = routes->query_zones = (struct pz_map){0};
    pz_routes_free(routes);
    free(routes);
}

static size_t part_bytes(const struct pz_sink *sink)
{
    enum { ROUTE_BYTES = 8192 }; /* This is typical, with its histograms. */
    return ((const struct pz_routes *)sink)->table.routes.count * ROUTE_BYTES;
}

/* Which routes overflow depends on their order, unless the table is full already. */
static bool can_join(const struct pz_sink *sink, const struct pz_part *part)
{
    const struct pz_route_table *whole = &((const struct pz_routes *)sink)->table;
    const struct pz_route_table *table = &((const struct pz_routes *)part->replay.sink)->table;
    size_t most = whole->routes.count + table->routes.count + part->calls.count;
    return !table->overflow && (whole->overflow || most <= whole->max_routes);
}

static bool join(struct pz_sink *sink, struct pz_part *part)
{
    struct pz_routes *whole = (struct pz_routes *)sink;
    const struct pz_routes *routes = (const struct pz_routes *)part->replay.sink;
    for (size_t at = 0; at < routes->queries_inside.capacity; at++) {
        struct pz_map_entry entry = routes->queries_inside.entries[at];
        if (entry.value && !add_queries(whole, entry.key, (uintptr_t)entry.value))
            return false;
    }
    return pz_route_table_add_all(&whole->table, &routes->table);
}

static bool adopt(struct pz_sink *sink, struct pz_replayed_call *call)
{
    if (!call->notes)
        return true;
    struct open_request *request = pz_pool_take(&((struct pz_routes *)sink)->open_calls);
    if (request)
        *request = *(struct open_request *)call->notes;
    call->notes = request;
    return request != NULL;
}

const struct pz_splitting pz_routes_splitting = {.make = make_part,
                                                 .free = free_part,
                                                 .bytes = part_bytes,
                                                 .can_join = can_join,
                                                 .join = join,
                                                 .adopt = adopt};
