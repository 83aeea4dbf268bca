/* Adds to the set that is searched without a lock. It is a hash table with linear probing. */

#include "support/set.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 256, GROWTH = 4 };
enum { PREFAULT_STRIDE = 256 }; /* items; less than any page holds */

static void place(struct pz_set_table *table, void *item)
{
    size_t at = *(const uint64_t *)item & table->mask;
    while (table->items[at])
        at = (at + 1) & table->mask;
    pz_release(&table->items[at], item);
}

static bool grow(struct pz_set *set)
{
    struct pz_set_table *old = set->table;
    size_t capacity = old ? (old->mask + 1) * GROWTH : FIRST_CAPACITY;
    struct pz_set_table *table = calloc(1, sizeof *table + capacity * sizeof(void *));
    if (!table)
        return false;
    table->mask = capacity - 1;
    table->outgrown = old;
    /* Fault the pages in now, so that no later search does it inside a user's zone. */
    for (size_t at = 0; at < capacity; at += PREFAULT_STRIDE)
        pz_store(&table->items[at], NULL);
    for (size_t at = 0; old && at <= old->mask; at++)
        if (old->items[at])
            place(table, old->items[at]);
    pz_release(&set->table, table);
    return true;
}

bool pz_set_add(struct pz_set *set, void *item)
{
    bool is_crowded = !set->table || set->count * 2 > set->table->mask;
    if (is_crowded && !grow(set))
        return false;
    place(set->table, item);
    set->count++;
    return true;
}
