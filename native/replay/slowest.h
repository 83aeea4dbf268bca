/* A sink that keeps totals, and the rows of each zone's slowest calls and of the calls inside them.
 *
 * Nobody knows that a call is slow until it ends. So each open call gathers the rows of those that
 * have ended inside it, up to a limit, and passes them on to its parent when it ends. Those of a
 * spawned call reach its spawner by way of spawned_rows.h.
 */
#ifndef PZ_SLOWEST_H
#define PZ_SLOWEST_H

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

struct pz_slowest {
    struct pz_summary summary;
    size_t words_left;                 /* of the budget for all that is kept */
    size_t words_per_call;             /* the limit on the rows that one open call gathers */
    struct pz_map by_name;             /* the slowest calls of each name */
    struct pz_vector all_notes;        /* pointers */
    struct pz_call_notes *spare_notes; /* a list of those not in use */
    struct pz_spawned_rows spawned;
    struct pz_vector scratch;
};

/* `words` is the most that the kept rows may take up in all. */
void pz_slowest_init(struct pz_slowest *slowest, const struct pz_catalog *catalog, size_t words);
void pz_slowest_free(struct pz_slowest *slowest);

/* Appends each kept row once, and says how many there were. Returns false if memory runs out. */
bool pz_slowest_save(struct pz_slowest *slowest, struct pz_vector *words, uint64_t *rows);

#endif
