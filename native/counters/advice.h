/* Tells the user why the kernel refused an event, and the least that would let it be counted. */
#ifndef PZ_ADVICE_H
#define PZ_ADVICE_H

#include "counters/kernel.h"

/* Writes the cause of the errno `error`, and its remedy, into `problem`. With a NULL `event`, the
 * advice is about counting anything at all. */
void pz_advise(char problem[PZ_PROBLEM_BYTES], int error, const struct pz_event *event,
               const struct pz_target *target);

#endif
