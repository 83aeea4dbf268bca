/* A sink that finds, in one replay, the calls that belong in many *close-ups*.
 *
 * A close-up is a span of time, and usually that of one call. Its *members* are that call and all
 * that it contained and spawned. Its *others* are the rest of the calls that overlap it. Close-ups
 * may be inside one another, and only a bounded number of each kind of call is kept for each.
 */
#ifndef PZ_CLOSE_UPS_H
#define PZ_CLOSE_UPS_H

#include "replay/sink.h"

/* These three structures are also described to NumPy, in perfzone/recording/close_ups.py. */

/* They are sorted by `least_ns`, of which there are few values, and then by `from_ns`. A short call
 * is therefore tried only against the short close-ups that are near it. */
struct pz_close_up {
    uint64_t least_ns; /* Another call must overlap it for this long, which is above 0. */
    uint64_t from_ns, to_ns;
    uint64_t max_to_ns; /* the latest `to_ns` of this one and those before it with its `least_ns` */
    uint64_t call;      /* 0 if it is of no call in this file */
    uint64_t most_members, most_others;
    uint64_t wants_longest; /* Its others go by their overlap alone, and not by what they did. */
};

struct pz_close_up_tally {
    uint64_t members, others; /* kept or not */
    uint64_t level;           /* how many close-ups its call is a member of, besides its own */
};

struct pz_close_up_call {
    uint64_t close_up, id;
    uint64_t score; /* A member's is its duration. Another's is how long it can have run. */
    uint32_t zone, is_member;
};

struct pz_close_ups {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    struct pz_vector states; /* one for each close-up */
    struct pz_vector groups; /* one for each value of `least_ns` */
    struct pz_ids calls;     /* those of the close-ups */
    struct pz_vector old;    /* a snapshot's calls, while it loads */

    /* A call's *owner* is the nearest close-up that it is a member of. A spawned call needs that of
     * its spawner, which may have ended long ago or may come later in the file. */
    struct pz_map owners;   /* by id, for the calls that may be spawners */
    struct pz_ids spawners; /* those that have been asked for in any replay */
    struct pz_ids owned;    /* in this replay, the calls that have an owner */
    struct pz_ids missed;   /* in this replay, the spawners that were asked for in vain */
    bool needs_replay;      /* Some call went without an owner that is now known. */
};

/* Each function that returns a bool returns false if memory runs out. `list` is not copied. */
bool pz_close_ups_init(struct pz_close_ups *, const struct pz_catalog *,
                       const struct pz_close_up *list, size_t count);

/* Must come before each replay. */
void pz_close_ups_restart(struct pz_close_ups *);

/* Appends a pz_close_up_tally for each close-up, and a pz_close_up_call for each call that it has
 * kept. A close-up's members come first and then its others, each with the highest score first. */
bool pz_close_ups_report(struct pz_close_ups *, struct pz_vector *tallies, struct pz_vector *calls);

void pz_close_ups_free(struct pz_close_ups *);

#endif
