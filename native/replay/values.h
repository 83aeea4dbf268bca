/* A call's task, attributes, tags and counts, kept as records. */
#ifndef PZ_REPLAY_VALUES_H
#define PZ_REPLAY_VALUES_H

#include "replay/words.h"

/* Appends a valid value. A long call can be tagged or counted without end, so a tag replaces the
 * earlier one of its key, and a count is added to the earlier one where that is possible. Returns
 * false if memory runs out. */
bool pz_values_add(struct pz_vector *values, const uint64_t *record);

#endif
