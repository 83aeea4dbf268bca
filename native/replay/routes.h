/* A sink that adds up a service's requests by their method and route, or a worker's tasks by their
 * name. It keeps nothing of a single call, so its memory does not depend on how many there are.
 *
 * It goes on from a snapshot's routes. Those have no count of queries, and nor has a request that
 * was open then.
 */
#ifndef PZ_ROUTES_H
#define PZ_ROUTES_H

#include "replay/part.h"
#include "replay/route_table.h"
#include "support/pool.h"

struct pz_routes {
    struct pz_sink sink;

    /* pz_routes_choose() fills these in. */
    enum pz_unit unit;
    struct pz_map zones, query_zones;
    uint32_t keys[PZ_ROUTE_TAGS]; /* each tag's string, or PZ_NO_NAME */

    bool without_aggregated_totals; /* a snapshot's routes are left out */

    struct pz_route_table table;
    struct pz_pool open_calls;

    /* By the id of a call that has not been seen to end, how many queries are known inside it. */
    struct pz_map queries_inside;
    int replays;
    bool queries_moved; /* in the latest replay */
};

void pz_routes_init(struct pz_routes *routes);

/* Finds the zones and the tags of one unit in a file. Returns false if memory runs out. */
bool pz_routes_choose(struct pz_routes *routes, const struct pz_catalog *catalog,
                      enum pz_unit unit);

/* Call this after each replay. A spawned task's records may come after its spawner's end, and its
 * queries then need a further replay to reach their request. */
bool pz_routes_need_replay(struct pz_routes *routes);

/* This is for the first replay only. The routes may then come in another order. */
extern const struct pz_splitting pz_routes_splitting;

void pz_routes_free(struct pz_routes *routes);

#endif
