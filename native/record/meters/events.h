/* The recording's events: the plan for counting them, their slots, and their definitions in the
 * file. Every function needs the lock.
 *
 * A slot is the number by which records refer to an event. The slots come in this order:
 *   1. the three default counters
 *   2. the named events
 *   3. two times for each hardware group: how long it ran, and how long it waited for the PMU
 *   4. with --scope process, the other threads' counts
 *   5. under Callgrind, the simulated events
 *   6. always last, the time for which the thread was preempted
 */
#ifndef PZ_RECORD_EVENTS_H
#define PZ_RECORD_EVENTS_H

#include "counters/meter.h"
#include "record/base/settings.h"

struct pz_recorded_events {
    struct pz_plan plan; /* for the events that the default counters do not cover */
    bool with_defaults;
    bool names_defaults; /* The user has named one, and so wants it for every call. */
    bool with_other_threads;
    uint64_t sample_one_in; /* The plan's events are read for one call in this many. */
    uint32_t slot_count;    /* 0 if only time is recorded */
};

const struct pz_recorded_events *pz_recorded_events(void);

/* Defines the events in a new file. It makes a new plan only if `replan` is set, so that a forked
 * child can keep its parent's. */
void pz_events_open(const struct pz_settings *settings, bool replan);

/* The event set that threads should now be counting. The pass picks it if there is one, and
 * otherwise the `trial` attribute does. With neither, it is PZ_EVERY_EVENT_SET. */
int pz_events_wanted_set(void);
void pz_events_set_trial(const struct pz_value *value);

/* Records why events have failed on that meter, once for each slot. */
void pz_events_explain(const struct pz_meter *meter, bool of_other_threads);

#endif
