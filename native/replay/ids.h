/* A set of calls: a bit for each word of the blocks that have any of them. Start from {0}. */
#ifndef PZ_IDS_H
#define PZ_IDS_H

#include "format/format.h"
#include "support/map.h"

struct pz_ids {
    struct pz_map bits_by_serial;
};

static inline bool pz_ids_contain(const struct pz_ids *ids, uint64_t id)
{
    const uint8_t *bits = pz_map_get(&ids->bits_by_serial, id / PZ_BLOCK_WORDS);
    return bits && bits[id % PZ_BLOCK_WORDS / 8] >> id % 8 & 1;
}

/* False without memory. */
bool pz_ids_add(struct pz_ids *ids, uint64_t id);

void pz_ids_free(struct pz_ids *ids);

#endif
