/* Reads the tally of allocations, and finds out which allocators add to it. */

#include "counters/allocations.h"

#include <stdio.h>
#include <stdlib.h>

enum { NO_HOOK = 1, UNKNOWN_PYTHON, OTHER_PROCESS, ONE_CPU, OTHER_THREAD, HOOK_REMOVED };

/* C++'s `new` and `delete`, which are NULL if the program has not been linked with them. */
__attribute__((weak)) PZ_EXPORT void *cxx_new(size_t bytes) __asm__("_Znwm");
__attribute__((weak)) PZ_EXPORT void cxx_delete(void *block) __asm__("_ZdlPv");

/* Preloading does not make it certain, as a program may have an allocator of its own. So this makes
 * an allocation, and takes it off the tally again. */
static bool is_counted(void *(*volatile allocate)(size_t), void (*volatile release)(void *))
{
    struct pz_tally *tally = pz_tally();
    struct pz_tally before = *tally;
    *tally = (struct pz_tally){.threshold_bytes = UINT64_MAX};
    release(allocate(1));
    bool has_moved = tally->totals.blocks > 0;
    *tally = before;
    return has_moved;
}

/* The C++ library's `new` calls malloc, but jemalloc and its like bring their own. */
const char *pz_counted_allocators(void)
{
    bool has_python = pz_process_has_python();
    if (!is_counted(malloc, free))
        return has_python ? "python" : "";
    if (cxx_new && cxx_delete && !is_counted(cxx_new, cxx_delete))
        return has_python ? "python,malloc" : "malloc";
    return has_python ? "python,malloc,new" : "malloc,new";
}

static bool is_of_process(const struct pz_allocation_gauge *gauge)
{
    return gauge->totals == &pz_shared_tally.totals;
}

int pz_allocation_gauge_open(struct pz_allocation_gauge *gauge, const struct pz_target *target)
{
    if (target->pid)
        return OTHER_PROCESS;
    if (target->cpu >= 0)
        return ONE_CPU;
    if (!pz_process_has_python() && !is_counted(malloc, free))
        return NO_HOOK;
    if (!pz_private_hooks_acquire())
        return UNKNOWN_PYTHON;
    *gauge = (struct pz_allocation_gauge){
        .totals = target->threads ? &pz_shared_tally.totals : &pz_tally()->totals,
        .opener = pthread_self(),
        .loss_count = pz_private_hooks_check(),
    };
    if (is_of_process(gauge))
        __atomic_fetch_add(&pz_shared_tally.reader_count, 1, __ATOMIC_RELAXED);
    return 0;
}

int pz_allocation_gauge_read(struct pz_allocation_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    /* A thread's tally goes with the thread. */
    if (!is_of_process(gauge) && !pthread_equal(gauge->opener, pthread_self()))
        return OTHER_THREAD;
    totals[PZ_ALLOCATED_BYTES] = pz_load(&gauge->totals->bytes);
    totals[PZ_ALLOCATIONS] = pz_load(&gauge->totals->blocks);
    uint64_t losses_before = gauge->loss_count;
    gauge->loss_count = pz_private_hooks_check();
    return gauge->loss_count == losses_before ? 0 : HOOK_REMOVED;
}

void pz_allocation_gauge_close(struct pz_allocation_gauge *gauge)
{
    if (is_of_process(gauge))
        __atomic_fetch_sub(&pz_shared_tally.reader_count, 1, __ATOMIC_RELAXED);
    pz_private_hooks_release();
}

void pz_allocation_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    static const char *const problems[] = {
        [NO_HOOK] = "the program's malloc is not the one that counts; start it with `perfzone run "
                    "-e memory`, and link it dynamically and with no malloc of its own",
        [UNKNOWN_PYTHON] = "the allocators of this version of Python were not found",
        [OTHER_PROCESS] = "allocations are counted inside the process that makes them; give it "
                          "zones, and use `perfzone run -e memory`",
        [ONE_CPU] = "allocations are counted by thread, and not by CPU",
        [OTHER_THREAD] = "it was read on another thread than the one that started it",
        [HOOK_REMOVED] = "another tool replaced Python's allocators, and with them the hooks that "
                         "count allocations",
    };
    snprintf(problem, PZ_PROBLEM_BYTES, "%s", problems[error]);
}
