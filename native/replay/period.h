/* A sink that finds the calls of a *period*, which is what --since and --until choose. */
#ifndef PZ_PERIOD_H
#define PZ_PERIOD_H

#include "replay/replay.h"

/* A call is in the period if it began there. But the outermost call of a *whole* zone, such as a
 * request, decides for all that it contains and spawns. A call on another thread can come first in
 * the file, so the file is replayed until nothing changes. */
struct pz_period {
    struct pz_sink sink;
    uint64_t from_ns, to_ns; /* the second is not part of it */
    struct pz_map whole_zones;

    struct pz_ids ids;     /* the result */
    struct pz_ids leaders; /* the calls that decide for those inside them */
    bool has_changed;      /* either set did, in this replay */
    bool is_out_of_order;  /* some call may have come before the one that decides for it */
};

/* `with_kept_rows` takes in the old calls that a size limit kept for being slow. */
void pz_period_init(struct pz_period *period, bool with_kept_rows);

/* Whether the replay that has just ended must be followed by another. */
bool pz_period_needs_replay(struct pz_period *period);

void pz_period_free(struct pz_period *period);

#endif
