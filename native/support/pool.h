/* A pool of objects of one size. They never move, are reused when given back, and are all freed
 * together. Start from {.item_bytes = n}, where n is a multiple of 8. */
#ifndef PZ_POOL_H
#define PZ_POOL_H

#include <stdbool.h>

#include "support/vector.h"

struct pz_pool {
    size_t item_bytes;
    void *free; /* each free item starts with a pointer to the next */
    struct pz_vector slabs;
};

/* Adds a slab of free items. Returns false if memory runs out. */
bool pz_pool_grow(struct pz_pool *pool);
void pz_pool_free(struct pz_pool *pool);

/* Returns an uninitialised item, or NULL if memory runs out. */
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
