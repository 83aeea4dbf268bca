/* A call's task, attributes, tags and counts, kept as records. */
#ifndef PZ_REPLAY_VALUES_H
#define PZ_REPLAY_VALUES_H

#include "replay/words.h"

/* A long call can be tagged or counted without end, so each key keeps one record where it can.
 * False without memory. */
bool pz_values_add(struct pz_vector *values, const uint64_t *record);

#endif
