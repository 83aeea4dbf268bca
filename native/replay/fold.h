/* A sink that *folds* calls into the history's totals: by minute, by the values of the chosen tags,
 * and by path of zones or by route. It also keeps the cumulative totals that a snapshot has, so the
 * replay can go on from one snapshot and end in the next.
 *
 * The blocks must first have been replayed into a lineage, with some of those that follow them.
 * A false result means that memory ran out.
 */
#ifndef PZ_FOLD_H
#define PZ_FOLD_H

#include "replay/lineage.h"
#include "replay/slowest.h"

/* Gives each key the next number, from 0. */
struct pz_numbering {
    struct pz_vector keys;
    struct pz_map numbers; /* each is one too large */
};

/* The rows of one minute. */
struct pz_folded_minute {
    uint64_t minute; /* since the Unix epoch */
    struct pz_bytes rows;
};

struct pz_fold {
    struct pz_slowest slowest;
    bool (*end_in_slowest)(struct pz_sink *, struct pz_replayed_thread *,
                           const struct pz_replayed_call *, const struct pz_call_result *);
    struct pz_lineage *lineage;
    bool is_last; /* no blocks follow these */

    struct pz_numbering slots; /* each is a minute and a group */
    struct pz_map path_cells, route_cells;

    /* pz_fold_write() leaves its results here. A group's key has a label for each chosen tag. A
     * route's has its method, its name and its unit. Both have 16 bits for each, from the lowest.
     * The subjects are the summary's nodes, and then for each route its calls and its waits. */
    struct pz_numbering groups, routes, minute_numbers;
    struct pz_vector minutes; /* pz_folded_minute */
    struct pz_bytes scratch;
};

/* Without a lineage, it keeps only the cumulative totals. */
void pz_fold_init(struct pz_fold *fold, const struct pz_catalog *catalog,
                  const struct pz_service_names *names, struct pz_lineage *lineage, bool is_last);

/* Makes rows of the calls that have ended in this replay. */
bool pz_fold_write(struct pz_fold *fold);

/* Makes rows of the cumulative totals instead, as those of minute 0. Only a route's tag is known:
 * a request's name is the first value, and a task's the second. */
bool pz_fold_write_cumulative(struct pz_fold *fold);

void pz_fold_free(struct pz_fold *fold);

#endif
