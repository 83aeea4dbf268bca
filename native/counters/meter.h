/* A meter: a plan's events, open on one target and counting. One thread at a time may use it.
 * meter_open.c opens one, and meter.c does the rest. */
#ifndef PZ_METER_H
#define PZ_METER_H

#include <pthread.h>

#include "counters/group.h"
#include "counters/plan.h"
#include "counters/resources.h"
#include "counters/switches.h"
#include "counters/usage.h"
#include "format/format.h"
#include "support/vector.h"

/* Counts, indexed by slot (see plan.h). */
struct pz_counts_so_far {
    uint64_t values[PZ_MAX_EVENTS];
    uint64_t gaps; /* a bit for each slot whose count has missed something */
};

/* A software event that perf will not count for this user, and so is in no group. */
struct pz_ungrouped_event {
    uint8_t slot;
    uint8_t config;  /* its PERF_COUNT_SW_ number */
    bool from_usage; /* It comes from usage.h, rather than from switches.h. */
};

struct pz_resource_event {
    uint8_t slot;
    uint8_t resource; /* an enum pz_resource */
};

struct pz_meter {
    /* The groups of one thread follow those of another. Each thread's hardware groups are first. */
    struct pz_group *groups, *groups_end;
    size_t ungrouped_count;
    struct pz_ungrouped_event ungrouped[PZ_MAX_NAMED_EVENTS];
    struct pz_vector switches;       /* a struct pz_switches for each thread, if any are needed */
    uint64_t usage[PZ_USAGE_COUNTS]; /* as of the latest reading */
    size_t resource_event_count;
    struct pz_resource_event resource_events[PZ_MAX_NAMED_EVENTS];
    struct pz_resources resources;
    struct pz_target target;
    pthread_t opener;

    /* Each slot's enum pz_source. It is PZ_SOURCE_MISSING for an event that failed, or that is not
     * in the meter's event set. */
    uint8_t sources[PZ_MAX_EVENTS];
    int errors[PZ_MAX_EVENTS]; /* why each slot failed, or had its latest gap */
    int error;                 /* the latest of those, or 0 */
};

/* Causes of a gap, besides an errno. */
enum {
    PZ_TOO_MANY_SWITCHES = -1,
    PZ_NEW_THREADS = -2,
    PZ_OTHER_THREAD = -3,
    PZ_THREADS_UNLISTED = -4,
};

/* Opens what it can of one event set, or of PZ_EVERY_EVENT_SET, and starts counting from 0. */
void pz_meter_open(struct pz_meter *meter, const struct pz_plan *plan,
                   const struct pz_target *target, int event_set);

/* Opens all the core events of an event set as one group, and closes that again. The kernel thereby
 * says whether they fit each kind of core, which a trial can show only for the kind that it runs
 * on. Returns 0 or an errno. */
int pz_try_as_one_group(const struct pz_plan *plan, const struct pz_target *target, int event_set);

/* Gives up the PMU, or takes it again. Any thread may stop a meter that reads no registers. */
void pz_meter_enable(struct pz_meter *meter, bool enabled);

void pz_meter_close(struct pz_meter *meter, bool forked);

/* Whether the meter has any event that is in no group. */
static inline bool pz_meter_has_more_than_groups(const struct pz_meter *meter)
{
    return meter->ungrouped_count || meter->resource_event_count;
}

/* Adds what has been counted since the last time. See pz_group_read for `entering`. */
void pz_meter_add(struct pz_meter *meter, bool entering, struct pz_counts_so_far *counts);

/* Says why the event in that slot failed or has a gap. */
void pz_meter_explain(const struct pz_meter *meter, const struct pz_event *event, uint32_t slot,
                      char problem[PZ_PROBLEM_BYTES]);

/* For a group whose reading failed, notes the cause and returns a bit for each of its slots. */
uint64_t pz_meter_gaps_of(struct pz_meter *meter, const struct pz_group *group);

#endif
