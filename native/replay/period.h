/* A sink that finds the calls of a *period*, which is what --since and --until choose. */
#ifndef PZ_PERIOD_H
#define PZ_PERIOD_H

#include "replay/skipping.h"

#define PZ_PERIOD_READS_ON_NS UINT64_C(60000000000)

/* A call is in the period if it began there. But the outermost call of a *whole* zone, such as a
 * request, decides for all that it contains and spawns. A call on another thread can come first in
 * the file, so the file is replayed until nothing changes.
 *
 * If blocks are skipped, a task is missed that starts over PZ_PERIOD_READS_ON_NS after the last
 * call that could have spawned it has ended. pz_period_may_lack_tasks tells when that can be. */
struct pz_period {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    struct pz_window span;     /* Its end is not part of it. */
    struct pz_map whole_zones; /* for the caller to fill in */
    struct pz_interest interest;

    struct pz_ids ids;     /* the result */
    struct pz_ids leaders; /* the calls that decide for those inside them */
    struct pz_ids inner;   /* those that are in both */
    bool has_changed;      /* some set did, in this replay */
    bool is_out_of_order;  /* some call may have come before the one that decides for it */
};

/* `with_kept_rows` takes in the old calls that a size limit kept for being slow. */
void pz_period_init(struct pz_period *period, const struct pz_catalog *catalog,
                    struct pz_window span, bool with_kept_rows);

/* Whether the replay that has just ended must be followed by another. */
bool pz_period_needs_replay(struct pz_period *period);

/* Whether the replay that has just ended skipped a block in which a task of the period could have
 * started. */
bool pz_period_may_lack_tasks(const struct pz_period *period, const struct pz_skipping *skipping);

void pz_period_free(struct pz_period *period);

#endif
