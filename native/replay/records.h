/* Acts on the records of one thread. */
#ifndef PZ_RECORDS_H
#define PZ_RECORDS_H

#include "replay/replay.h"

struct pz_records {
    const uint64_t *at, *end;
    uint64_t id; /* that a call which began at `at` would have */
};

static inline void pz_records_skip(struct pz_records *records, size_t words)
{
    records->at += words;
    records->id += words;
}

/* The size of the next record, or 0 if no whole one is left. */
static inline size_t pz_records_peek(const struct pz_records *records)
{
    size_t room = (size_t)(records->end - records->at);
    size_t words = room && *records->at ? pz_words_of(*records->at) : 0;
    return words <= room ? words : 0;
}

/* Plays up to the next chunk. If `patient`, it stops instead at a call that another thread has yet
 * to hand over, and returns false. */
bool pz_records_play(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     struct pz_records *records, bool patient);

#endif
