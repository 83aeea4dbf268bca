/* Turns GPU intervals into calls, on a thread that stands for their queue, so that every sink sees
 * them as it sees any other.
 *
 * A timer's zones come as a begin and an end, in order. Whole intervals come in any order, often a
 * child before its parent. Those are held, sorted, and nested by their depths.
 */
#ifndef PZ_QUEUES_H
#define PZ_QUEUES_H

#include "replay/replay.h"

/* These three take a PZ_INTERVAL or a PZ_INTERVAL_END, and ignore one that is not valid.
 * pz_queues_hold() only sets a whole interval aside, and plays nothing. */
void pz_queues_add(struct pz_replay *replay, const uint64_t *interval);
void pz_queues_end(struct pz_replay *replay, const uint64_t *interval_end);
void pz_queues_hold(struct pz_replay *replay, struct pz_replayed_thread *queue,
                    const uint64_t *interval);

/* Plays the held intervals. An *orphan*, a nested interval whose parent has not come, is played
 * only if its id is below `orphans_before`. */
void pz_queues_release(struct pz_replay *replay, uint64_t orphans_before);

#endif
