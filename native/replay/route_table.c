/* Finds a request's route from its tags, adds it up there, and keeps the routes in a snapshot. */

#include "replay/route_table.h"

#include "format/checksum.h"

enum { FIRST_CLIENT_ERROR = 400, FIRST_SERVER_ERROR = 500 };

/* ---- Names ---- */

void pz_service_names_init(struct pz_service_names *names)
{
    names->query_zone = PZ_NO_NAME;
    for (size_t unit = 0; unit < PZ_UNITS; unit++) {
        names->zones[unit] = PZ_NO_NAME;
        for (size_t tag = 0; tag < PZ_ROUTE_TAGS; tag++)
            names->keys[unit][tag] = PZ_NO_NAME;
    }
}

static bool is_text(const char *wanted, const char *text, size_t size)
{
    return strlen(wanted) == size && !memcmp(wanted, text, size);
}

void pz_service_names_add(struct pz_service_names *names, uint32_t id, const char *text,
                          size_t size)
{
    static const char *const zones[PZ_UNITS] = {"request", "task"};
    static const char *const keys[PZ_UNITS][PZ_ROUTE_TAGS] = {
        {"route", "method", "status", "queue_wait_ns"},
        {"task", "method", "status", "queue_wait_ns"},
    };
    if (is_text("query", text, size))
        names->query_zone = id;
    for (size_t unit = 0; unit < PZ_UNITS; unit++) {
        if (is_text(zones[unit], text, size))
            names->zones[unit] = id;
        for (size_t tag = 0; tag < PZ_ROUTE_TAGS; tag++)
            if (is_text(keys[unit][tag], text, size))
                names->keys[unit][tag] = id;
    }
}

void pz_service_names_find(struct pz_service_names *names, const struct pz_catalog *catalog)
{
    pz_service_names_init(names);
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *each =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        if (each->kind == PZ_DEFINE_STRING)
            pz_service_names_add(names, each->id, each->text, each->record.text_bytes);
    }
}

/* ---- One request ---- */

static void set_label(struct pz_route_label *label, const void *text, size_t size)
{
    label->size = pz_min(size, PZ_ROUTE_LABEL_BYTES);
    memcpy(label->text, text, label->size);
    /* The last word is hashed whole. */
    memset(label->text + label->size, 0, pz_words_for(label->size) * 8 - label->size);
}

static int64_t integer_in(const uint64_t *record)
{
    return pz_value_type_in(record) == PZ_INT ? (int64_t)record[1] : -1;
}

void pz_unit_tags_annotate(struct pz_unit_tags *request, const uint32_t keys[PZ_ROUTE_TAGS],
                           const uint64_t *record)
{
    if (pz_kind_of(*record) != PZ_TAG)
        return;
    uint32_t key = pz_id_in(record);
    size_t size = pz_value_type_in(record) == PZ_TEXT ? record[1] : 0;
    if (key == keys[PZ_ROUTE_NAME])
        set_label(&request->labels[PZ_ROUTE_NAME], record + 2, size);
    else if (key == keys[PZ_ROUTE_METHOD])
        set_label(&request->labels[PZ_ROUTE_METHOD], record + 2, size);
    else if (key == keys[PZ_ROUTE_STATUS])
        request->status = integer_in(record);
    else if (key == keys[PZ_ROUTE_WAIT])
        request->wait_ns = integer_in(record);
}

void pz_unit_tags_init(struct pz_unit_tags *request, const uint32_t keys[PZ_ROUTE_TAGS],
                       struct pz_records values)
{
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++)
        request->labels[at].size = 0;
    request->status = request->wait_ns = -1;
    const uint64_t *record;
    while (pz_records_next(&values, &record))
        if (pz_is_valid_value(record))
            pz_unit_tags_annotate(request, keys, record);
}

bool pz_route_totals_add(struct pz_route_totals *totals, const struct pz_unit_tags *request,
                         const struct pz_call_result *result)
{
    if (result->status == PZ_CANCELLED)
        totals->counts[PZ_ROUTE_CANCELLED]++;
    else if (result->status == PZ_ERROR || request->status >= FIRST_SERVER_ERROR)
        totals->counts[PZ_ROUTE_ERRORS]++;
    else if (request->status >= FIRST_CLIENT_ERROR)
        totals->counts[PZ_ROUTE_CLIENT_ERRORS]++;
    if (request->status >= 0)
        totals->counts[PZ_ROUTE_WITH_STATUS]++;
    if (request->wait_ns >= 0 && !pz_durations_add(&totals->waits, (uint64_t)request->wait_ns))
        return false;
    return pz_durations_add(&totals->durations, result->duration_ns);
}

void pz_route_totals_free(struct pz_route_totals *totals)
{
    free(totals->durations.histogram.counts);
    free(totals->waits.histogram.counts);
}

/* ---- The table ---- */

static bool is_route_of(const struct pz_route *route, const struct pz_unit_tags *request)
{
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++) {
        const struct pz_route_label *a = &route->labels[at], *b = &request->labels[at];
        if (a->size != b->size || memcmp(a->text, b->text, a->size))
            return false;
    }
    return true;
}

static struct pz_route *add_route(struct pz_route_table *table)
{
    struct pz_route *route = calloc(1, sizeof *route);
    if (!route || !pz_vector_push_pointer(&table->routes, route)) {
        free(route);
        return NULL;
    }
    route->totals = PZ_NO_ROUTE_TOTALS;
    return route;
}

static struct pz_route *overflow_of(struct pz_route_table *table)
{
    if (!table->overflow)
        table->overflow = add_route(table);
    return table->overflow;
}

struct pz_route *pz_route_table_find(struct pz_route_table *table,
                                     const struct pz_unit_tags *request)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++)
        hash = pz_checksum(request->labels[at].text, pz_words_for(request->labels[at].size), hash);
    struct pz_route *route;
    /* A route whose hash is another's takes the next number. */
    for (; (route = pz_map_get(&table->by_hash, hash)); hash++)
        if (is_route_of(route, request))
            return route;

    if (table->by_hash.count >= table->max_routes)
        return overflow_of(table);
    route = add_route(table);
    if (!route)
        return NULL;
    memcpy(route->labels, request->labels, sizeof route->labels);
    return pz_map_put(&table->by_hash, hash, route) ? route : NULL;
}

bool pz_route_table_add_all(struct pz_route_table *table, const struct pz_route_table *other)
{
    for (size_t at = 0; at < other->routes.count; at++) {
        const struct pz_route *added = pz_vector_at(&other->routes, struct pz_route *, at);
        struct pz_unit_tags request;
        memcpy(request.labels, added->labels, sizeof request.labels);
        struct pz_route *route = pz_route_table_find(table, &request);
        if (!route || !pz_durations_add_all(&route->totals.durations, &added->totals.durations) ||
            !pz_durations_add_all(&route->totals.waits, &added->totals.waits))
            return false;
        for (size_t count = 0; count < PZ_ROUTE_COUNTS; count++)
            route->totals.counts[count] += added->totals.counts[count];
    }
    return true;
}

static void write_route(const struct pz_route *route, bool is_overflow, struct pz_bytes *to)
{
    pz_add_varint(to, is_overflow);
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++)
        pz_add_field(to, route->labels[at].text, route->labels[at].size);
    for (size_t at = 0; at < PZ_ROUTE_COUNTS; at++)
        pz_add_varint(to, route->totals.counts[at]);
    pz_durations_write(&route->totals.durations, to);
    pz_durations_write(&route->totals.waits, to);
}

bool pz_route_table_save(const struct pz_route_table *table, enum pz_unit unit,
                         struct pz_vector *words)
{
    struct pz_bytes bytes = {0};
    for (size_t at = 0; at < table->routes.count && !bytes.failed; at++) {
        const struct pz_route *route = pz_vector_at(&table->routes, struct pz_route *, at);
        bytes.held.count = 0;
        write_route(route, route == table->overflow, &bytes);
        void *payload = pz_words_begin(words, PZ_SNAPSHOT_ROUTE, unit, bytes.held.count);
        if (payload && !bytes.failed)
            memcpy(payload, bytes.held.items, bytes.held.count);
        else
            bytes.failed = true;
    }
    pz_vector_free(&bytes.held);
    return !bytes.failed;
}

bool pz_route_table_restore(struct pz_route_table *table, enum pz_unit unit, const uint64_t *record)
{
    if (pz_kind_of(*record) != PZ_SNAPSHOT_ROUTE || pz_arg_of(*record) != unit)
        return true;
    struct pz_varints from = {.at = (const uint8_t *)(record + 1),
                              .end = (const uint8_t *)(record + pz_words_of(*record))};
    bool is_overflow = pz_take_varint(&from);
    struct pz_unit_tags request;
    for (size_t at = 0; at < PZ_ROUTE_LABELS; at++) {
        struct pz_varints text = pz_take_field(&from);
        set_label(&request.labels[at], text.at, (size_t)(text.end - text.at));
    }
    struct pz_route *route =
        is_overflow ? overflow_of(table) : pz_route_table_find(table, &request);
    if (!route)
        return false;
    for (size_t at = 0; at < PZ_ROUTE_COUNTS; at++)
        route->totals.counts[at] += pz_take_varint(&from);
    return pz_durations_merge(&route->totals.durations, &from) &&
           pz_durations_merge(&route->totals.waits, &from);
}

void pz_route_table_free(struct pz_route_table *table)
{
    for (size_t at = 0; at < table->routes.count; at++) {
        struct pz_route *route = pz_vector_at(&table->routes, struct pz_route *, at);
        pz_route_totals_free(&route->totals);
        free(route);
    }
    pz_vector_free(&table->routes);
    pz_map_free(&table->by_hash);
}
