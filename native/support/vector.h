/* A growing array. Start from {0}; the item type is named at each use. */
#ifndef PZ_VECTOR_H
#define PZ_VECTOR_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "support/compiler.h"

struct pz_vector {
    void *items;
    size_t count;
    size_t capacity;
};

/* Appends `extra` uninitialised items and returns the first, or NULL if memory runs out. */
static inline void *pz_vector_extend(struct pz_vector *vector, size_t item_bytes, size_t extra)
{
    if (pz_unlikely(!vector->items || vector->count + extra > vector->capacity)) {
        size_t capacity = pz_max(vector->count + extra, vector->capacity * 3 / 2 + 4);
        void *items = realloc(vector->items, capacity * item_bytes);
        if (!items)
            return NULL;
        vector->items = items;
        vector->capacity = capacity;
    }
    vector->count += extra;
    return (char *)vector->items + (vector->count - extra) * item_bytes;
}

static inline void pz_vector_free(struct pz_vector *vector)
{
    free(vector->items);
    *vector = (struct pz_vector){0};
}

#define pz_vector_push(vector, type) ((type *)pz_vector_extend(vector, sizeof(type), 1))
#define pz_vector_at(vector, type, index) (((type *)(vector)->items)[index])

/* Appends to a vector of pointers. Returns false if memory runs out. */
static inline bool pz_vector_push_pointer(struct pz_vector *vector, void *pointer)
{
    void **place = pz_vector_push(vector, void *);
    if (!place)
        return false;
    *place = pointer;
    return true;
}

#endif
