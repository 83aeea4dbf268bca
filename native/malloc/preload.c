/* The library that is preloaded to count malloc and its kin.
 *
 * Each function forwards to the next one of its name, which may be the C library's, jemalloc's or a
 * sanitizer's. It does not define free(). Every process that the program starts loads it too, so it
 * has no constructor and needs nothing but dlsym().
 */

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "allocations/tally.h"

/* Each is NULL until it is first called. They are atomic. */
static struct {
    void *malloc, *calloc, *realloc, *posix_memalign, *aligned_alloc, *memalign, *valloc;
} next;

/* Returns NULL if dlsym() itself is allocating. Before glibc 2.34 it does, and can do without. */
static PZ_NOINLINE void *look_up(void **found, const char *name)
{
    static _Thread_local volatile bool is_looking_up;
    if (is_looking_up)
        return NULL;
    is_looking_up = true;
    void *function = dlsym(RTLD_NEXT, name);
    is_looking_up = false;
    pz_store(found, function);
    return function;
}

PZ_INLINE void *find(void **found, const char *name)
{
    void *function = pz_load(found);
    return pz_likely(function) ? function : look_up(found, name);
}

#define NEXT(name) ((__typeof__(&name))find(&next.name, #name))

/* The body of a function that makes a new block of that size. */
#define FORWARD_AND_COUNT(name, bytes, ...)                                                        \
    __typeof__(&name) beneath = NEXT(name);                                                        \
    struct pz_tally *tally = pz_tally();                                                           \
    if (pz_unlikely(!beneath))                                                                     \
        return NULL;                                                                               \
    if (tally->paused)                                                                             \
        return beneath(__VA_ARGS__);                                                               \
    tally->paused = true;                                                                          \
    return pz_tally_new(tally, beneath(__VA_ARGS__), bytes, PZ_BY_MALLOC)

PZ_INLINE bool is_in(const struct pz_code_range *code, const void *caller)
{
    return (uintptr_t)caller - pz_load(&code->start) < pz_load(&code->bytes);
}

PZ_EXPORT void *malloc(size_t bytes)
{
    if (pz_unlikely(is_in(&pz_shared_tally.ignored_callers, __builtin_return_address(0))))
        return NEXT(malloc)(bytes);
    FORWARD_AND_COUNT(malloc, bytes, bytes);
}

PZ_EXPORT void *valloc(size_t bytes) { FORWARD_AND_COUNT(valloc, bytes, bytes); }

PZ_EXPORT void *calloc(size_t count, size_t item_bytes)
{
    FORWARD_AND_COUNT(calloc, count * item_bytes, count, item_bytes);
}

PZ_EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
    FORWARD_AND_COUNT(aligned_alloc, bytes, alignment, bytes);
}

PZ_EXPORT void *memalign(size_t alignment, size_t bytes)
{
    FORWARD_AND_COUNT(memalign, bytes, alignment, bytes);
}

PZ_EXPORT void *realloc(void *old_block, size_t bytes)
{
    __typeof__(&realloc) beneath = NEXT(realloc);
    struct pz_tally *tally = pz_tally();
    if (pz_unlikely(!beneath))
        return NULL;
    if (tally->paused || is_in(&pz_shared_tally.loader, __builtin_return_address(0)))
        return beneath(old_block, bytes);
    tally->paused = true;
    return pz_tally_resized(tally, old_block, beneath(old_block, bytes), bytes, PZ_BY_MALLOC);
}

PZ_EXPORT int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    __typeof__(&posix_memalign) beneath = NEXT(posix_memalign);
    struct pz_tally *tally = pz_tally();
    if (pz_unlikely(!beneath))
        return ENOMEM;
    if (tally->paused)
        return beneath(block, alignment, bytes);
    tally->paused = true;
    int error = beneath(block, alignment, bytes);
    pz_tally_new(tally, error ? NULL : *block, bytes, PZ_BY_MALLOC);
    return error;
}
