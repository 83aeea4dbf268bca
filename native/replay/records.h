/* Acts on the records of one thread. */
#ifndef PZ_RECORDS_H
#define PZ_RECORDS_H

#include "replay/replay.h"

/* Takes a record that describes a thread: its name, its sources, or an interval that it was holding
 * when a snapshot was made. */
void pz_records_describe(struct pz_replay *replay, struct pz_replayed_thread *thread,
                         const uint64_t *record);

/* Plays up to the next chunk. With `may_wait`, it stops early and returns false at a record about a
 * call whose suspension, on another thread, has not been played yet. */
bool pz_records_play(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     struct pz_records *records, bool may_wait);

#endif
