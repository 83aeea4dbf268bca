/* One sampled thread: what it was doing at a tick, with its wait and its stack of the same moment.
 */
#ifndef PZ_SAMPLER_THREAD_H
#define PZ_SAMPLER_THREAD_H

#include <stdbool.h>
#include <stdint.h>

#include "sampler/native_stacks.h"
#include "sampler/python_stacks.h"
#include "sampler/schedule.h"
#include "sampler/thread_files.h"
#include "sampler/waits.h"

enum pz_sighting {
    PZ_UNSEEN,    /* There is no sample, and nothing went wrong. */
    PZ_SEEN,      /* It has been read afresh. */
    PZ_UNCHANGED, /* It has not run since it was last seen. */
    PZ_TORN,
    PZ_ENDED,
};

/* The readers of a process's stacks. Either may be NULL. */
struct pz_stack_readers {
    struct pz_python *python;
    struct pz_native *native;
};

struct pz_sampled_thread {
    pid_t own_tid;
    struct pz_thread_files files;
    struct pz_waiter *waiter;
    bool is_listed; /* for the process, as it looks for threads that have ended */

    /* What the last tick saw. The fields after `sighting` hold only if it was seen or unchanged. */
    enum pz_sighting sighting;
    int64_t at_ns;
    struct pz_wait wait;
    struct pz_python_stack python;
    pz_stack_id stack;
    bool is_displaced; /* The sampler had taken its CPU. */

    /* The scheduler's counts, as they were last read. */
    struct pz_progress progress;
    struct pz_thread_status status;
    int64_t runnable_at_ns; /* the last tick that read both and found it runnable */
    uint64_t lost_arrivals;
    bool should_recount;
};

/* Returns NULL if the thread has ended, or memory has run out. */
struct pz_sampled_thread *pz_thread_open(pid_t pid, pid_t tid);
void pz_thread_close(struct pz_sampled_thread *thread);

/* Sets `sighting` and what follows it. Nothing cheap shows that a blocked thread has been woken and
 * now waits for a CPU, so that is found only if `checks_for_waking`. */
void pz_thread_observe(struct pz_sampled_thread *thread, const struct pz_stack_readers *readers,
                       struct pz_tick *tick, bool checks_for_waking);

static inline bool pz_thread_has_sample(const struct pz_sampled_thread *thread)
{
    return thread->sighting == PZ_SEEN || thread->sighting == PZ_UNCHANGED;
}

#endif
