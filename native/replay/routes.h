/* A sink that adds up a service's requests by their method and route, or a worker's tasks by their
 * name. It keeps nothing of a single call, so its memory does not depend on how many there are.
 *
 * A snapshot's totals have no tags, and its rows are the slowest calls only, so it is left out.
 */
#ifndef PZ_ROUTES_H
#define PZ_ROUTES_H

#include "replay/histogram.h"
#include "replay/ids.h"
#include "replay/sink.h"
#include "support/pool.h"

/* The tags that are read. The first PZ_ROUTE_LABELS are text, and the others are integers. */
enum pz_route_tag { PZ_ROUTE_NAME, PZ_ROUTE_METHOD, PZ_ROUTE_STATUS, PZ_ROUTE_WAIT, PZ_ROUTE_TAGS };
enum { PZ_ROUTE_LABELS = PZ_ROUTE_STATUS };

/* A longer name or method is cut to this size. */
enum { PZ_LABEL_BYTES = 504 };

struct pz_route_label {
    uint64_t size; /* 0 if the tag is not set */
    char text[PZ_LABEL_BYTES];
};

struct pz_durations {
    uint64_t total_ns, min_ns, max_ns;
    struct pz_histogram histogram;
};

struct pz_route {
    struct pz_route_label labels[PZ_ROUTE_LABELS];
    uint64_t errors; /* an exception, or a status of 500 or more */
    uint64_t cancelled;
    uint64_t client_errors; /* a status from 400 to 499, in a call that is neither of those */
    uint64_t with_status;
    uint64_t queries;
    struct pz_durations durations, waits;
};

struct pz_routes {
    struct pz_sink sink;

    /* These are for the caller to fill in. */
    struct pz_map zones, query_zones;
    uint32_t keys[PZ_ROUTE_TAGS]; /* each tag's string, or PZ_NO_NAME */

    struct pz_vector routes; /* pointers */
    struct pz_map by_hash;
    struct pz_route *overflow;
    struct pz_pool open_calls;

    /* By the id of a call that has not been seen to end, how many queries are known inside it. */
    struct pz_map queries_inside;
    int replays;
    bool queries_moved; /* in the latest replay */
};

void pz_routes_init(struct pz_routes *routes);

/* Call this after each replay. A spawned task's records may come after its spawner's end, and its
 * queries then need a further replay to reach their request. */
bool pz_routes_need_replay(struct pz_routes *routes);

void pz_routes_free(struct pz_routes *routes);

#endif
