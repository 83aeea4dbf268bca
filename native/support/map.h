/* A hash map from 64-bit keys to non-null pointers, for one thread at a time. Start from {0}. */
#ifndef PZ_MAP_H
#define PZ_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pz_map_entry {
    uint64_t key;
    void *value; /* NULL in a free entry */
};

struct pz_map {
    struct pz_map_entry *entries;
    size_t capacity; /* a power of two */
    size_t count;
};

/* Where the search for a key starts, by Fibonacci hashing. */
static inline size_t pz_map_first_slot(const struct pz_map *map, uint64_t key)
{
    uint64_t hash = (key ^ key >> 29) * 0x9e3779b97f4a7c15u;
    return (hash >> 32) & (map->capacity - 1);
}

/* The entry that holds the key, or else the free one that would. The map must have entries. */
static inline struct pz_map_entry *pz_map_entry_for(const struct pz_map *map, uint64_t key)
{
    size_t at = pz_map_first_slot(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static inline void *pz_map_get(const struct pz_map *map, uint64_t key)
{
    return map->count ? pz_map_entry_for(map, key)->value : NULL;
}

/* Adds a key, or replaces its value. Returns false if memory runs out. */
bool pz_map_put(struct pz_map *map, uint64_t key, void *value);

/* Removes a key and returns its value, or NULL. */
void *pz_map_take(struct pz_map *map, uint64_t key);

void pz_map_free(struct pz_map *map);

#endif
