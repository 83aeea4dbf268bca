/* A number for each call, by its id, in bounded memory. Each number is 0 until it is set.
 *
 * An id is a word's position in a block, so there is a *page* of numbers for each block. Replay
 * works on a few blocks at a time. The pages of the others are packed, and kept in a spill.
 * Start from {.spill = ...}.
 */
#ifndef PZ_CALL_MAP_H
#define PZ_CALL_MAP_H

#include "format/format.h"
#include "slices/spill.h"
#include "support/map.h"
#include "support/pool.h"

enum { PZ_RESIDENT_PAGES = 128 };

struct pz_page {
    uint64_t serial;
    uint64_t *numbers; /* NULL unless it is resident */
    bool is_dirty;
    uint32_t packed_bytes, room; /* in the spill */
    uint64_t offset;
};

struct pz_call_map {
    struct pz_spill *spill;
    struct pz_map pages; /* by serial */
    struct pz_pool page_pool;
    struct pz_page *latest; /* that was used; it is resident */
    struct pz_page *resident[PZ_RESIDENT_PAGES];
    size_t loads;    /* which says whose turn it is to make room */
    uint8_t *packed; /* room for one page */
    bool has_failed; /* as the spill's functions do; no number can then be trusted */
};

/* The slow path of the next two. It makes a page the latest. It returns false on failure, and if
 * there is no such page and none is to be added. */
bool pz_call_map_turn_to(struct pz_call_map *map, uint64_t serial, bool may_add);

static inline bool pz_call_map_is_at(const struct pz_call_map *map, uint64_t id)
{
    return pz_likely(map->latest && map->latest->serial == id / PZ_BLOCK_WORDS);
}

static inline uint64_t pz_call_map_get(struct pz_call_map *map, uint64_t id)
{
    if (!pz_call_map_is_at(map, id) &&
        (!map->pages.count || !pz_call_map_turn_to(map, id / PZ_BLOCK_WORDS, false)))
        return 0;
    return map->latest->numbers[id % PZ_BLOCK_WORDS];
}

static inline void pz_call_map_set(struct pz_call_map *map, uint64_t id, uint64_t number)
{
    if (!pz_call_map_is_at(map, id) && !pz_call_map_turn_to(map, id / PZ_BLOCK_WORDS, true))
        return;
    map->latest->numbers[id % PZ_BLOCK_WORDS] = number;
    map->latest->is_dirty = true;
}

void pz_call_map_free(struct pz_call_map *map);

#endif
