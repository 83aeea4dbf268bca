/* Reads the list of open calls that a chunk begins with. */
#ifndef PZ_CHUNKS_H
#define PZ_CHUNKS_H

#include "replay/words.h"

/* One of the open calls that a chunk lists at its start, outermost first. */
struct pz_listed_call {
    uint32_t zone;
    const struct pz_call_record *record;
};

/* Reads a PZ_OPEN and moves past it. Returns false at the end of the list. */
static inline bool pz_next_listed(struct pz_records *list, struct pz_listed_call *listed)
{
    size_t words = pz_records_peek(list);
    const uint64_t *at = list->at;
    if (words <= sizeof *listed->record / 8 || pz_kind_of(*at) != PZ_OPEN)
        return false;
    *listed = (struct pz_listed_call){pz_id_in(at), (const void *)(at + 1)};
    if (!listed->record->id)
        return false;
    pz_records_skip(list, words);
    return true;
}

#endif
