/* A sink that keeps totals, and the rows of each zone's slowest calls and of the calls inside them.
 *
 * Nobody knows that a call is slow until it ends. So each open call gathers the rows of those that
 * have ended inside it, up to a limit, and passes them on to its parent when it ends. Those of a
 * spawned call reach its spawner by way of spawned_rows.h.
 */
#ifndef PZ_SLOWEST_H
#define PZ_SLOWEST_H

#include "replay/route_table.h"
#include "replay/spawned_rows.h"
#include "replay/summary.h"

enum { PZ_SLOWEST_CALLS = 10 };

/* A call's `notes`, as records. */
struct pz_call_notes {
    struct pz_vector values; /* its task, attributes, tags, counts and allocation samples */
    struct pz_vector rows;   /* of the calls that have ended inside it, each with its values */
    bool full;               /* there is no room for another row */
    struct pz_call_notes *next_spare;
};

static inline struct pz_records pz_values_of(const struct pz_replayed_call *call)
{
    const struct pz_call_notes *notes = call->notes;
    return notes ? pz_records_in(&notes->values) : (struct pz_records){0};
}

struct pz_slowest {
    struct pz_summary summary;
    struct pz_sink plain;              /* the summary's own functions */
    size_t words_left;                 /* of the budget for all that is kept */
    size_t words_per_call;             /* the limit on the rows that one open call gathers */
    struct pz_map by_name;             /* the slowest calls of each name */
    struct pz_vector all_notes;        /* pointers */
    struct pz_call_notes *spare_notes; /* a list of those not in use */
    struct pz_spawned_rows spawned;
    struct pz_vector scratch;
    const struct pz_service_names *names; /* NULL unless it keeps routes */
    struct pz_route_table routes[PZ_UNITS];
};

/* `words` is the most that the kept rows may take up in all. */
void pz_slowest_init(struct pz_slowest *slowest, const struct pz_catalog *catalog, size_t words);
void pz_slowest_free(struct pz_slowest *slowest);

/* Has it add up requests and tasks by their tags too, in at most so many routes of each. */
void pz_slowest_keep_routes(struct pz_slowest *slowest, const struct pz_service_names *names,
                            size_t max_routes);

/* Has it go on from a snapshot: from the totals, even a checkpoint's, and from the open calls with
 * their values. The snapshot's rows are left out. */
void pz_slowest_resume(struct pz_slowest *slowest);

/* Appends a record for each route. Returns false if memory runs out. */
bool pz_slowest_save_routes(const struct pz_slowest *slowest, struct pz_vector *words);

/* Appends each kept row once, and says how many there were. Returns false if memory runs out. */
bool pz_slowest_save(struct pz_slowest *slowest, struct pz_vector *words, uint64_t *rows);

#endif
