/* The generic events under the names that Arm's PMUs list them by.
 *
 * Before Linux 6.6, a generic event cannot name one of a big.LITTLE CPU's PMUs. With no name it
 * goes to the first PMU, and pauses on the other cores. So each PMU is asked for its own event. */
#ifndef PZ_ARM_H
#define PZ_ARM_H

#include "events/pmus.h"

/* Replaces a generic encoding with that of the same event in the PMU's own list. Returns false if
 * the encoding is not generic, or the PMU lists no such event. */
bool pz_translate_for_arm(struct pz_encoding *encoding, const struct pz_pmu *pmu);

#endif
