/* A plan's events, open on one target and counting. One thread at a time may use a meter. */
#ifndef PZ_METER_H
#define PZ_METER_H

#include <pthread.h>

#include "counters/group.h"
#include "counters/plan.h"
#include "counters/switches.h"
#include "counters/usage.h"
#include "format/format.h"
#include "support/vector.h"

/* By slot. A gap is a bit for each slot that has missed something. */
struct pz_counts_so_far {
    uint64_t values[PZ_MAX_EVENTS];
    uint64_t gaps;
};

/* An event that is in no group. */
struct pz_loose_event {
    uint8_t slot;
    uint8_t config; /* of the software event */
    bool from_usage;
};

struct pz_meter {
    struct pz_group *groups, *groups_end; /* each thread's in turn, with the CPU's own first */
    size_t loose_count;
    struct pz_loose_event loose[PZ_MAX_NAMED_EVENTS];
    struct pz_vector switches; /* for each thread */
    uint64_t usage[PZ_USAGE_COUNTS];
    struct pz_target target;
    pthread_t opener;

    uint8_t sources[PZ_MAX_EVENTS]; /* by slot; missing for what is not in this turn, or failed */
    int errors[PZ_MAX_EVENTS];      /* why each failed, or had its latest gap */
    int error;                      /* one of those */
};

/* Causes of a gap, besides an errno. */
enum { PZ_TOO_MANY_SWITCHES = -1, PZ_NEW_THREADS = -2, PZ_OTHER_THREAD = -3 };

/* Opens what it can, and starts counting from 0. */
void pz_meter_open(struct pz_meter *meter, const struct pz_plan *plan,
                   const struct pz_target *target, int turn);

/* Gives up the PMU, or takes it again. Any thread may stop a meter that reads no registers. */
void pz_meter_enable(struct pz_meter *meter, bool enabled);

void pz_meter_close(struct pz_meter *meter, bool forked);

/* Adds what has been counted since the last time. See pz_group_read for `entering`. */
void pz_meter_add(struct pz_meter *meter, bool entering, struct pz_counts_so_far *counts);

/* Says why the event in that slot failed or has a gap. */
void pz_meter_explain(const struct pz_meter *meter, const struct pz_event *event, uint32_t slot,
                      char problem[PZ_PROBLEM_BYTES]);

/* Marks a failed group's slots, and notes the cause. */
uint64_t pz_meter_gaps_of(struct pz_meter *meter, const struct pz_group *group);

#endif
