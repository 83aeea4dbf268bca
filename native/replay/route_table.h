/* The totals of a service's requests by their method and route, or of a worker's tasks by their
 * name. A false or NULL result means that memory ran out. */
#ifndef PZ_ROUTE_TABLE_H
#define PZ_ROUTE_TABLE_H

#include "replay/durations.h"
#include "replay/sink.h"

/* The tags that are read. The first PZ_ROUTE_LABELS are text, and the others are integers. */
enum pz_route_tag { PZ_ROUTE_NAME, PZ_ROUTE_METHOD, PZ_ROUTE_STATUS, PZ_ROUTE_WAIT, PZ_ROUTE_TAGS };
enum { PZ_ROUTE_LABELS = PZ_ROUTE_STATUS };

/* A longer name or method is cut to PZ_ROUTE_LABEL_BYTES. */
enum { PZ_ROUTE_LABEL_BYTES = 504, PZ_MAX_ROUTES = 4096 };

/* A *unit* of a service's work is a call of one of these zones. */
enum pz_unit { PZ_UNIT_REQUEST, PZ_UNIT_TASK, PZ_UNITS };

/* The strings that describe a service in one file, or PZ_NO_NAME for those that it lacks. They are
 * those of _base/service_names.py. */
struct pz_service_names {
    uint32_t zones[PZ_UNITS], query_zone;
    uint32_t keys[PZ_UNITS][PZ_ROUTE_TAGS];
};

void pz_service_names_init(struct pz_service_names *names);

/* Takes note of a string, if it is one of them. */
void pz_service_names_add(struct pz_service_names *names, uint32_t id, const char *text,
                          size_t size);

/* Finds them among a file's strings. */
void pz_service_names_find(struct pz_service_names *names, const struct pz_catalog *catalog);

/* The unit of a name from pz_catalog_name_of(), or PZ_UNITS if it is none. */
static inline enum pz_unit pz_unit_of(const struct pz_service_names *names, uint32_t name)
{
    if (name & PZ_NO_NAME)
        return PZ_UNITS;
    if (name == names->zones[PZ_UNIT_REQUEST])
        return PZ_UNIT_REQUEST;
    return name == names->zones[PZ_UNIT_TASK] ? PZ_UNIT_TASK : PZ_UNITS;
}

struct pz_route_label {
    uint64_t size; /* 0 if the tag is not set */
    char text[PZ_ROUTE_LABEL_BYTES];
};

/* The tags of one unit. */
struct pz_unit_tags {
    struct pz_route_label labels[PZ_ROUTE_LABELS];
    int64_t status, wait_ns; /* negative if they are not set */
};

/* Takes a record if it is one of the tags that `keys` names. */
void pz_unit_tags_annotate(struct pz_unit_tags *request, const uint32_t keys[PZ_ROUTE_TAGS],
                           const uint64_t *record);

/* Starts from a call's values, which may be none or damaged. */
void pz_unit_tags_init(struct pz_unit_tags *request, const uint32_t keys[PZ_ROUTE_TAGS],
                       struct pz_records values);

enum pz_route_count {
    PZ_ROUTE_ERRORS, /* an exception, or a status of 500 or more */
    PZ_ROUTE_CANCELLED,
    PZ_ROUTE_CLIENT_ERRORS, /* a status from 400 to 499, in a call that is neither of those */
    PZ_ROUTE_WITH_STATUS,
    PZ_ROUTE_QUERIES,
    PZ_ROUTE_QUERIED_CALLS, /* the calls whose queries were counted */
    PZ_ROUTE_COUNTS
};

struct pz_route_totals {
    uint64_t counts[PZ_ROUTE_COUNTS];
    struct pz_durations durations, waits;
};

#define PZ_NO_ROUTE_TOTALS                                                                         \
    ((struct pz_route_totals){.durations = PZ_NO_DURATIONS, .waits = PZ_NO_DURATIONS})

/* Adds a finished call, without its queries. */
bool pz_route_totals_add(struct pz_route_totals *totals, const struct pz_unit_tags *request,
                         const struct pz_call_result *result);
void pz_route_totals_free(struct pz_route_totals *totals);

struct pz_route {
    struct pz_route_label labels[PZ_ROUTE_LABELS];
    struct pz_route_totals totals;
};

/* Start from {.max_routes = n}. The routes that come after the first so many share `overflow`. */
struct pz_route_table {
    size_t max_routes;
    struct pz_vector routes; /* pointers */
    struct pz_map by_hash;
    struct pz_route *overflow;
};

/* Finds or adds the request's route. */
struct pz_route *pz_route_table_find(struct pz_route_table *table,
                                     const struct pz_unit_tags *request);

/* Adds the routes of a table that has no overflow. */
bool pz_route_table_add_all(struct pz_route_table *table, const struct pz_route_table *other);

/* Appends a PZ_SNAPSHOT_ROUTE for each route. */
bool pz_route_table_save(const struct pz_route_table *table, enum pz_unit unit,
                         struct pz_vector *words);

/* Adds a record of a snapshot, if it is a route of that unit. */
bool pz_route_table_restore(struct pz_route_table *table, enum pz_unit unit,
                            const uint64_t *record);

void pz_route_table_free(struct pz_route_table *table);

#endif
