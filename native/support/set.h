/* A set that only grows, and that any thread may search without a lock. Start from {0}.
 * Every item begins with its 64-bit hash. Only one thread at a time may add. */
#ifndef PZ_SET_H
#define PZ_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "support/compiler.h"

struct pz_set_table {
    size_t mask;
    struct pz_set_table *outgrown; /* kept, because a search may still be in it */
    void *items[];
};

struct pz_set {
    struct pz_set_table *table;
    size_t count;
};

/* Returns the item that has this hash and that `matches`, or NULL. */
PZ_INLINE void *pz_set_find(const struct pz_set *set, uint64_t hash,
                            bool (*matches)(const void *item, const void *wanted),
                            const void *wanted)
{
    const struct pz_set_table *table = pz_acquire(&set->table);
    if (pz_unlikely(!table))
        return NULL;
    for (size_t at = hash & table->mask;; at = (at + 1) & table->mask) {
        void *item = pz_acquire(&table->items[at]);
        if (!item || (*(const uint64_t *)item == hash && matches(item, wanted)))
            return item;
    }
}

/* The first item that a search would look at, which is usually the one; or NULL. */
PZ_INLINE void *pz_set_first(const struct pz_set *set, uint64_t hash)
{
    const struct pz_set_table *table = pz_acquire(&set->table);
    return pz_likely(table) ? pz_acquire(&table->items[hash & table->mask]) : NULL;
}

/* Returns false if memory runs out. */
bool pz_set_add(struct pz_set *set, void *item);

#endif
