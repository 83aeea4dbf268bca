/* Allocates and frees the slabs from which a pool's items come. */

#include "support/pool.h"

enum { SLAB_ITEMS = 64 };

bool pz_pool_grow(struct pz_pool *pool)
{
    char *slab = malloc(SLAB_ITEMS * pool->item_bytes);
    if (!slab || !pz_vector_push_pointer(&pool->slabs, slab)) {
        free(slab);
        return false;
    }
    for (size_t at = SLAB_ITEMS; at--;)
        pz_pool_give(pool, slab + at * pool->item_bytes);
    return true;
}

void pz_pool_free(struct pz_pool *pool)
{
    for (size_t at = 0; at < pool->slabs.count; at++)
        free(pz_vector_at(&pool->slabs, void *, at));
    pz_vector_free(&pool->slabs);
    pool->free = NULL;
}
