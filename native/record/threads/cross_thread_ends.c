/* Keeps the latest cross-thread ends in a ring, for the threads that have their calls to find. */
#include "record/threads/cross_thread_ends.h"

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/buffer/names.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"
#include "support/system.h"

/* A call stays unfinished if its thread sleeps through more ends than this. */
enum { RING_SIZE = 256 };

/* Guarded by the lock, except that `posted` may be read without it. */
static struct {
    uint64_t posted;                  /* how many there have ever been */
    struct pz_ending ring[RING_SIZE]; /* One that a thread has taken has the key 0. */
} ends;

void pz_cross_thread_ends_post(struct pz_thread *thread, struct pz_ending ending)
{
    ending.time_ns = pz_system_monotonic_ns();
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    ends.ring[ends.posted % RING_SIZE] = ending;
    pz_store(&ends.posted, ends.posted + 1);
    pz_bump_generation(0, 0);
    /* A generator may be finished by any thread or task, or by the garbage collector. */
    if (!pz_load(&pz_begun_unseen[ending.zone]) && !(ending.key & PZ_KEY_RESUMABLE))
        pz_warn("zone '%.200s' ended twice, or on another thread than it began on. Such a call "
                "has no counters",
                pz_zone_name(ending.zone));
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

/* Copies the oldest end in the ring that the thread has not seen, and returns its number. */
static uint64_t read_next(struct pz_thread *thread, struct pz_ending *ending)
{
    uint64_t *seen = &thread->stack.cross_thread_ends_seen;
    pz_lock();
    if (ends.posted - *seen > RING_SIZE)
        *seen = ends.posted - RING_SIZE;
    uint64_t number = *seen;
    *seen = number + 1;
    *ending = ends.ring[number % RING_SIZE];
    pz_unlock();
    return number;
}

/* Keeps other threads from using that end too, unless the ring has already overwritten it. */
static void mark_taken(uint64_t number)
{
    pz_lock();
    if (ends.posted - number <= RING_SIZE)
        ends.ring[number % RING_SIZE].key = 0;
    pz_unlock();
}

void pz_cross_thread_ends_collect(struct pz_thread *thread)
{
    pz_stack_park_roaming(thread, true);
    bool has_open_calls = pz_stack_depth(thread) || thread->stack.parked.count;
    if (!has_open_calls)
        thread->stack.cross_thread_ends_seen = pz_load(&ends.posted);
    while (thread->stack.cross_thread_ends_seen != pz_load(&ends.posted)) {
        struct pz_ending ending;
        uint64_t number = read_next(thread, &ending);
        if (ending.key && pz_stack_end(thread, &ending))
            mark_taken(number);
    }
}
