/* The first level of top-down analysis, which divides the pipeline's slots among retiring, bad
 * speculation, the front end and the back end. Each kind of CPU has its own events for that, and
 * analysis/ratios.py knows them by their names. */
#ifndef PZ_TOPDOWN_H
#define PZ_TOPDOWN_H

#include "events/event.h"

/* Writes the list that the named set `topdown` stands for on this CPU. If the CPU has no such
 * events, the list has one, whose problem says why. */
void pz_list_topdown(char list[PZ_SET_BYTES]);

/* Finds a top-down event that sysfs does not list: one of AMD's, or one that this CPU lacks. */
bool pz_find_topdown(struct pz_event *event, const char *name);

/* Whether both are top-down events of one PMU, and so give shares only if counted together. */
bool pz_are_of_one_topdown(const struct pz_event *one, const struct pz_event *other);

#endif
