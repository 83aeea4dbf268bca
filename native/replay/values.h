/* A call's task, attributes, tags, counts and allocation samples, kept as records. */
#ifndef PZ_REPLAY_VALUES_H
#define PZ_REPLAY_VALUES_H

#include "replay/words.h"

/* Appends a valid value. A long call can be tagged or counted without end, so a tag replaces the
 * earlier one of its key, and a count is added to the earlier one where that is possible. Returns
 * false if memory runs out. */
bool pz_values_add(struct pz_vector *values, const uint64_t *record);

/* Adds a valid PZ_ALLOCATION, to an earlier one that is like it if there is one. The samples are
 * held to `max_words` in all, by dropping the lightest. Returns false if memory runs out. */
bool pz_values_add_sample(struct pz_vector *values, const uint64_t *record, size_t max_words);

#endif
