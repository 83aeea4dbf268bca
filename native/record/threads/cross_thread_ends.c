#include "record/threads/cross_thread_ends.h"

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/buffer/names.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"

/* The newest only: a call whose thread sleeps through more than this stays unfinished. */
static struct pz_ending strays[256];
static uint64_t posted;

void pz_cross_thread_ends_post(struct pz_thread *thread, struct pz_ending ending)
{
    ending.time_ns = pz_system_monotonic_ns();
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    strays[posted % pz_length(strays)] = ending;
    pz_store(&posted, posted + 1);
    pz_bump_generation(0, 0);
    /* A generator may be finished by any thread or task, or by the garbage collector. */
    if (!pz_load(&pz_begun_unseen[ending.zone]) && !(ending.key & PZ_KEY_RESUMABLE))
        pz_warn("zone '%.200s' ended twice, or on another thread than it began on. Such a call "
                "has no counters",
                pz_zone_name(ending.zone));
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

void pz_cross_thread_ends_collect(struct pz_thread *thread)
{
    if (thread->fast.top == thread->stack.bottom && !thread->stack.parked.count)
        thread->stack.cross_thread_ends_seen = pz_load(&posted);
    while (thread->stack.cross_thread_ends_seen != pz_load(&posted)) {
        pz_lock();
        if (posted - thread->stack.cross_thread_ends_seen > pz_length(strays))
            thread->stack.cross_thread_ends_seen = posted - pz_length(strays);
        uint64_t number = thread->stack.cross_thread_ends_seen++;
        struct pz_ending ending = strays[number % pz_length(strays)];
        pz_unlock();
        if (ending.key && pz_stack_end(thread, &ending)) {
            pz_lock();
            if (posted - number <= pz_length(strays))
                strays[number % pz_length(strays)].key = 0;
            pz_unlock();
        }
    }
}
