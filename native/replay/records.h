/* Acts on the records of one thread. */
#ifndef PZ_RECORDS_H
#define PZ_RECORDS_H

#include "replay/replay.h"

/* Takes the thread's name, its sources, or an interval that it was holding. */
void pz_records_describe(struct pz_replay *replay, struct pz_replayed_thread *thread,
                         const uint64_t *record);

/* Plays up to the next chunk. If `may_wait`, it stops instead at a call that another thread has yet
 * to hand over, and returns false. */
bool pz_records_play(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     struct pz_records *records, bool may_wait);

#endif
