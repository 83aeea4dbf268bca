/* Each thread's running totals of what it has allocated, and the steps by which a hook adds to
 * them.
 *
 * One allocator often calls another, as Python's calls malloc. The outermost hook pauses the tally
 * while it calls the allocator beneath, so a block is counted once, at the size that the program
 * asked for. The allocators' own bookkeeping, which depends on addresses, is left out with the
 * rest.
 */
#ifndef PZ_ALLOCATIONS_TALLY_H
#define PZ_ALLOCATIONS_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "support/compiler.h"

/* Whose hook has counted a block. */
enum pz_allocator_kind { PZ_BY_PYTHON, PZ_BY_NUMPY, PZ_BY_MALLOC };

/* From this size on, the tally remembers a block, so that resizing it counts only the growth. */
enum { PZ_LARGE_BLOCK_BYTES = 4096 };

struct pz_allocated {
    uint64_t bytes;
    uint64_t blocks;
};

struct pz_tally {
    bool paused;
    struct pz_allocated totals;
    uint64_t threshold_bytes; /* see `on_threshold`; a thread starts with UINT64_MAX */
    const void *large_block;  /* the latest, which may since have been freed; or NULL */
    size_t large_block_bytes;
};

struct pz_code_range {
    uintptr_t start;
    size_t bytes;
};

/* What all threads share. Every field is atomic. */
struct pz_tally_of_process {
    /* Unless this is NULL, it is called after each allocation that leaves the thread's bytes above
     * its threshold, with the bytes that were just added. It runs inside the allocator, perhaps
     * without the GIL, and with the tally paused. It must keep errno as it is. */
    void (*on_threshold)(size_t bytes, enum pz_allocator_kind kind);
    uint32_t reader_count; /* The totals, which cost more, are kept only while this is above 0. */
    struct pz_allocated totals;
    /* The calls of malloc from this code are not counted. It is Python's own while tracemalloc
     * runs, whose hash tables are all that goes there without passing a hook. */
    struct pz_code_range ignored_callers;
    /* Nor are the calls of realloc from this, which is the dynamic loader. It resizes a thread's
     * table of thread-local storage, and `on_threshold` would use the one that it has just freed.
     */
    struct pz_code_range loader;
};

/* Both libperfzone and the preloaded library define these two, and the dynamic linker gives all
 * users the first that it finds. The two may come from different installations, so the number in
 * the names must change whenever a struct does. */
#define pz_thread_tally pz_private_thread_tally_1
#define pz_shared_tally pz_private_shared_tally_1
extern PZ_EXPORT _Thread_local struct pz_tally pz_thread_tally;
extern PZ_EXPORT struct pz_tally_of_process pz_shared_tally;

/* The calling thread's tally. The empty statement makes the compiler keep the address, which it
 * would otherwise look up again after each call. */
PZ_INLINE struct pz_tally *pz_tally(void)
{
    struct pz_tally *tally = &pz_thread_tally;
    __asm__("" : "+r"(tally));
    return tally;
}

/* Nothing that the thread allocates between these two is counted. They may nest. */
PZ_INLINE bool pz_tally_pause(void)
{
    struct pz_tally *tally = pz_tally();
    bool was_paused = tally->paused;
    tally->paused = true;
    return was_paused;
}

PZ_INLINE void pz_tally_resume(bool was_paused) { pz_tally()->paused = was_paused; }

/* Adds to the process's totals and calls `on_threshold`, whichever are due. */
void pz_tally_pass_on(struct pz_tally *tally, size_t bytes, enum pz_allocator_kind kind);

PZ_INLINE void pz_tally_add(struct pz_tally *tally, size_t bytes, enum pz_allocator_kind kind)
{
    tally->totals.bytes += bytes;
    tally->totals.blocks++;
    if (pz_unlikely(tally->totals.bytes > tally->threshold_bytes ||
                    pz_load(&pz_shared_tally.reader_count)))
        pz_tally_pass_on(tally, bytes, kind);
}

/* A small block at the large one's address shows that the large one has been freed. Forgetting it
 * then keeps the counts from depending on addresses. */
PZ_INLINE void pz_tally_note_block(struct pz_tally *tally, const void *block, size_t bytes)
{
    if (pz_unlikely(bytes >= PZ_LARGE_BLOCK_BYTES)) {
        tally->large_block = block;
        tally->large_block_bytes = bytes;
    } else if (pz_unlikely(block == tally->large_block)) {
        tally->large_block = NULL;
    }
}

/* A hook that finds the tally running sets `paused`, calls the allocator, and passes the result to
 * one of these two. They count it unless it is NULL, let the tally run again, and return it. */

PZ_INLINE void *pz_tally_new(struct pz_tally *tally, void *block, size_t bytes,
                             enum pz_allocator_kind kind)
{
    if (pz_likely(block)) {
        pz_tally_note_block(tally, block, bytes);
        pz_tally_add(tally, bytes, kind);
    }
    tally->paused = false;
    return block;
}

/* No allocator tells the size that `old_block` was asked for with, so only the latest large block's
 * is known. Any other block is counted afresh. */
PZ_INLINE void *pz_tally_resized(struct pz_tally *tally, const void *old_block, void *block,
                                 size_t bytes, enum pz_allocator_kind kind)
{
    if (!block || !old_block || old_block != tally->large_block)
        return pz_tally_new(tally, block, bytes, kind);
    size_t old_bytes = tally->large_block_bytes;
    tally->large_block = block;
    tally->large_block_bytes = bytes;
    if (bytes > old_bytes)
        pz_tally_add(tally, bytes - old_bytes, kind);
    tally->paused = false;
    return block;
}

#endif
