/* A set of call ids. An id is a word's position in a block, so this is a bitmap for each block that
 * has any of the calls. Start from {0}. */
#ifndef PZ_IDS_H
#define PZ_IDS_H

#include "format/format.h"
#include "support/map.h"
#include "support/vector.h"

struct pz_ids {
    struct pz_map bits_by_serial;
};

/* The bitmap of the block that an id is in, or NULL if the set has none of that block's calls. */
static inline const uint8_t *pz_ids_bits(const struct pz_ids *ids, uint64_t id)
{
    return pz_map_get(&ids->bits_by_serial, id / PZ_BLOCK_WORDS);
}

static inline bool pz_bits_contain(const uint8_t *bits, uint64_t id)
{
    size_t word = id % PZ_BLOCK_WORDS;
    return bits && (bits[word / 8] >> (word % 8) & 1);
}

static inline bool pz_ids_contain(const struct pz_ids *ids, uint64_t id)
{
    return pz_bits_contain(pz_ids_bits(ids, id), id);
}

/* Returns false if memory runs out. */
bool pz_ids_add(struct pz_ids *ids, uint64_t id);

void pz_ids_remove(struct pz_ids *ids, uint64_t id);

/* A set is passed to and from Python as an array of these. perfzone/recording/call_sets.py
 * describes it. */
struct pz_ids_of_block {
    uint64_t serial;
    uint8_t bits[PZ_BLOCK_WORDS / 8];
};

/* `blocks` has room for each entry of the set's map. Returns how many it used. Equal sets are saved
 * as the same bytes. */
size_t pz_ids_save(const struct pz_ids *ids, struct pz_ids_of_block *blocks);

/* Returns false if memory runs out. */
bool pz_ids_load(struct pz_ids *ids, const char *blocks, size_t bytes);

void pz_ids_free(struct pz_ids *ids);

#endif
