/* Blocks go into a snapshot in the order in which they were filled. So the end of a call that has
 * moved between threads can be played long before its earlier steps, which lie in a quieter
 * thread's block. Such a call is a *stray*. Its end is remembered, so that the call is counted
 * once, and its earlier steps are not taken for another call that never finished.
 */
#ifndef PZ_STRAYS_H
#define PZ_STRAYS_H

#include "replay/replay.h"

/* A snapshot has at most the first of these. The second bounds the memory between two. */
enum { PZ_MAX_STRAYS = 4096, PZ_MAX_STRAY_WORDS = 1 << 18 };

/* Does nothing in a replay that neither began from a snapshot nor makes one. */
static inline void pz_strays_note(struct pz_replay *replay, struct pz_stray_record stray)
{
    if (replay->max_strays && replay->strays.count < PZ_MAX_STRAY_WORDS)
        replay->out_of_memory |= !pz_words_add(&replay->strays, &stray, sizeof stray / 8);
}

/* Ends the suspended calls that are known to be over, and forgets the oldest strays. */
void pz_strays_settle(struct pz_replay *replay);

/* These write and read the record of a snapshot. They return false if memory runs out. */
bool pz_strays_save(const struct pz_replay *replay, struct pz_vector *words);
bool pz_strays_load(struct pz_replay *replay, const uint64_t *record);

#endif
