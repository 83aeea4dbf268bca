/* Divides a plan's events into groups, and the groups into event sets that each fit the PMU.
 *
 * Nothing says beforehand which events fit together, so this is first-fit bin packing in which a
 * trial (trial.h) decides each fit. It first tries all of the events as one event set. Failing
 * that, it places them in order, and keeps together any two that make a ratio.
 */
#ifndef PZ_EVENT_SETS_H
#define PZ_EVENT_SETS_H

#include "counters/plan.h"

/* Gives each event of PZ_WAY_GROUP a group, or else a problem and PZ_WAY_NONE. The plan must have
 * no groups yet. With `can_use_pmu` false, no core event gets one. */
void pz_assign_event_sets(struct pz_plan *plan, bool can_use_pmu);

#endif
