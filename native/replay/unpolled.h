/* A thread without perf rings may pass several probes before it next reads its default counters.
 * If it then finds that one has moved, it cannot tell between which two probes. So the calls that
 * begin or end in that *span* of records lack the counter, while those that are open throughout
 * keep it. record/meters/polling.h has the recorder's side.
 */
#ifndef PZ_UNPOLLED_H
#define PZ_UNPOLLED_H

#include "replay/replay.h"

/* Plays the PZ_UNPOLLED that `records` starts with. */
void pz_unpolled_begin(const struct pz_replay *replay, struct pz_replayed_thread *thread,
                       struct pz_records records);

/* Plays a PZ_POLLED. It does nothing if no span is open. */
void pz_unpolled_end(struct pz_replay *replay, struct pz_replayed_thread *thread);

#endif
