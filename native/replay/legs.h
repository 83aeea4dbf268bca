/* A sink that lists the *legs* of some calls: the stretches in which each ran on one thread,
 * awaited or had yielded. Readers use them to give a call its own stack samples, and no others. */
#ifndef PZ_LEGS_H
#define PZ_LEGS_H

#include "replay/ids.h"
#include "replay/sink.h"

enum pz_leg_kind {
    PZ_LEG_RUNS,
    PZ_LEG_AWAITS,
    PZ_LEG_YIELDED,
    PZ_LEG_IN_TASK, /* It ran whenever its task did, at times that are not known. */
    PZ_LEG_UNKNOWN,
};

/* A leg lasts until its call's next leg or end. perfzone/recording/legs.py describes this too. */
struct pz_leg {
    uint64_t call;
    uint64_t from_ns;
    uint64_t thread;
    uint64_t sampled_task; /* as pz_sampled_task_of() gives it */
    uint64_t kind;
};

struct pz_legs {
    struct pz_sink sink;
    struct pz_ids calls;   /* for the caller to fill in */
    struct pz_vector legs; /* pz_leg; those of any one call are in order of time */
};

void pz_legs_init(struct pz_legs *legs);
void pz_legs_free(struct pz_legs *legs);

#endif
