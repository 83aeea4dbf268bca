/* A sink that lists the *legs* of some calls: the stretches in which each ran on one thread,
 * awaited or had yielded. Readers use them to give a call its own stack samples, and no others. */
#ifndef PZ_LEGS_H
#define PZ_LEGS_H

#include "replay/ids.h"
#include "replay/sink.h"
#include "support/pool.h"

enum pz_leg_kind {
    PZ_LEG_RUNS,
    PZ_LEG_AWAITS,
    PZ_LEG_YIELDED,
    PZ_LEG_IN_TASK, /* It ran whenever its task did, at times that are not known. */
    PZ_LEG_UNKNOWN,
    PZ_LEG_ENDED,
};

/* A leg lasts until its call's next leg or end. perfzone/recording/legs.py describes this too. */
struct pz_leg {
    uint64_t call;
    uint64_t from_ns;
    uint64_t thread;
    uint64_t sampled_task; /* as pz_sampled_task_of() gives it */
    uint64_t kind;
};

/* What a leg's thread had done by the time that the leg began, whichever calls were running. */
struct pz_thread_clocks {
    uint64_t is_known; /* If it is 0, so is the rest. */
    uint64_t off_cpu_ns;
    uint64_t preempted_ns; /* a part of that */
    uint64_t preemptions;
    /* The earliest that a task which it resumes now can have become ready. The thread has not been
     * idle since then, and its event loop has had only a few turns. */
    uint64_t ready_ns;
    uint64_t waking_ns; /* If it was woken then, this is how long it took to get a CPU. */
};

/* The payload of a PZ_KEPT_LEG. */
struct pz_kept_leg {
    uint64_t from_ns, thread, sampled_task, kind;
    struct pz_thread_clocks clocks;
};

/* Moves to the next PZ_KEPT_LEG among a row's values, and returns it or else NULL. */
static inline const struct pz_kept_leg *pz_next_kept_leg(struct pz_records *values)
{
    const uint64_t *record;
    while (pz_records_next(values, &record))
        if (pz_kind_of(*record) == PZ_KEPT_LEG && pz_payload(record, sizeof(struct pz_kept_leg)))
            return (const void *)(record + 1);
    return NULL;
}

struct pz_legs {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    struct pz_ids calls;     /* for the caller to fill in */
    struct pz_vector legs;   /* pz_leg; those of any one call are in order of time */
    bool has_clocks;         /* If so, each call that finished also has a PZ_LEG_ENDED. */
    struct pz_vector clocks; /* a pz_thread_clocks for each leg */
    struct pz_pool threads;  /* the `item` of each thread */
};

void pz_legs_init(struct pz_legs *legs, const struct pz_catalog *catalog, bool with_clocks);
void pz_legs_free(struct pz_legs *legs);

#endif
