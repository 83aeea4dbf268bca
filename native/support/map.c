/* The parts of the hash map that change it. It uses open addressing with linear probing. */

#include "support/map.h"

#include <stdlib.h>

static bool grow(struct pz_map *map)
{
    struct pz_map larger = {.capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t at = 0; at < map->capacity; at++)
        if (map->entries[at].value)
            *pz_map_entry_for(&larger, map->entries[at].key) = map->entries[at];
    larger.count = map->count;
    free(map->entries);
    *map = larger;
    return true;
}

bool pz_map_put(struct pz_map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return false;
    struct pz_map_entry *entry = pz_map_entry_for(map, key);
    if (!entry->value)
        map->count++;
    *entry = (struct pz_map_entry){key, value};
    return true;
}

void *pz_map_take(struct pz_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct pz_map_entry *entry = pz_map_entry_for(map, key);
    void *value = entry->value;
    if (!value)
        return NULL;

    /* Backward-shift deletion: fill the hole with any later entry whose search would cross it. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t displacement = (at - pz_map_first_slot(map, map->entries[at].key)) & mask;
        if (displacement >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

void pz_map_free(struct pz_map *map)
{
    free(map->entries);
    *map = (struct pz_map){0};
}
