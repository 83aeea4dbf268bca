/* Objects of one size at steady addresses, reused when given back and all freed together.
 * Start from {.item_bytes = n}, a multiple of 8. */
#ifndef PZ_POOL_H
#define PZ_POOL_H

#include <stdbool.h>

#include "support/vector.h"

struct pz_pool {
    size_t item_bytes;
    void *free; /* each free item starts with a pointer to the next */
    struct pz_vector slabs;
};

/* Adds free items, and returns false without memory. */
bool pz_pool_grow(struct pz_pool *pool);
void pz_pool_free(struct pz_pool *pool);

/* Uninitialised, or NULL without memory. */
static inline void *pz_pool_take(struct pz_pool *pool)
{
    if (pz_unlikely(!pool->free) && !pz_pool_grow(pool))
        return NULL;
    void *item = pool->free;
    pool->free = *(void **)item;
    return item;
}

static inline void pz_pool_give(struct pz_pool *pool, void *item)
{
    *(void **)item = pool->free;
    pool->free = item;
}

#endif
