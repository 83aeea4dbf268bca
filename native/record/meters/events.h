/* The recording's events: their plan, their slots, and what the file says of them. Lock held.
 *
 *     slots:  | 3 defaults | named events | 2 times for each group | others' | simulated |
 * preempted |
 */
#ifndef PZ_RECORD_EVENTS_H
#define PZ_RECORD_EVENTS_H

#include "counters/meter.h"
#include "record/base/settings.h"

struct pz_recorded_events {
    struct pz_plan plan; /* of what the default counters do not cover */
    bool with_defaults;
    bool with_other_threads;
    uint64_t sample; /* the plan's events are read on 1 call in this many */
    uint32_t slot_count;
};

extern PZ_HIDDEN struct pz_recorded_events pz_recorded;

/* Defines the events in a new file. A forked child keeps its parent's plan, unless `replan`. */
void pz_events_open(const struct pz_settings *settings, bool replan);

/* The turn that threads should be counting: the pass, or else what the `trial` attribute picks. */
int pz_events_wanted_set(void);
void pz_events_set_trial(const struct pz_value *value);

/* Records why events failed on some meter, once for each. */
void pz_events_explain(const struct pz_meter *meter, bool of_other_threads);

#endif
