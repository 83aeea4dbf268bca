/* Reads a thread without stopping it. The scheduler's counts are read before its wait and its
 * stack, and again after them. The sample is kept only if they show that the thread stayed in one
 * state. */
#include "sampler/thread.h"

#include <stdlib.h>

#include "support/system.h"

enum { MAX_ATTEMPTS = 3 };

struct pz_sampled_thread *pz_thread_open(pid_t pid, pid_t tid)
{
    struct pz_sampled_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    thread->files = pz_thread_files_for(pid, tid);
    bool exists = pz_read_status(&thread->files, &thread->status);
    pz_thread_files_close(&thread->files);
    if (!exists) {
        free(thread);
        return NULL;
    }
    thread->own_tid = thread->status.own_tid;
    return thread;
}

static void close_files(struct pz_sampled_thread *thread)
{
    pz_thread_files_close(&thread->files);
    pz_waiter_close(thread->waiter);
    thread->waiter = NULL;
}

void pz_thread_close(struct pz_sampled_thread *thread)
{
    close_files(thread);
    free(thread);
}

static bool is_same_progress(const struct pz_progress *a, const struct pz_progress *b)
{
    return a->cpu_ns == b->cpu_ns && a->arrivals == b->arrivals && a->departures == b->departures;
}

static uint64_t departures_in(const struct pz_thread_status *status)
{
    return status->blocks + status->preemptions;
}

/* Where /proc does not show system calls, as under gVisor, a wait has no name. */
static bool read_wait(struct pz_sampled_thread *thread)
{
    if (!thread->waiter)
        thread->waiter = pz_waiter_open(thread->files.pid, thread->files.tid);
    if (thread->waiter && pz_wait_of(thread->waiter, &thread->wait))
        return true;
    struct pz_placement placement;
    if (!pz_read_placement(&thread->files, &placement))
        return false;
    thread->wait =
        (struct pz_wait){.waiting = placement.is_runnable ? PZ_RUNNING : PZ_WAITING_UNKNOWN};
    return true;
}

static bool read_python_stack(struct pz_sampled_thread *thread, struct pz_python *python)
{
    if (!python) {
        thread->python = (struct pz_python_stack){.at_ns = pz_system_monotonic_ns()};
        return true;
    }
    if (pz_python_read_stack(python, thread->own_tid, &thread->python))
        return true;
    thread->python = (struct pz_python_stack){0};
    return false;
}

/* A blocked thread has left a CPU as often as it has been given one. The kernel misses an arrival
 * if it has preempted a thread that was about to block, and this finds how many it has missed. */
static enum pz_sighting finish_blocked(struct pz_sampled_thread *thread, struct pz_native *native,
                                       const struct pz_progress *before)
{
    thread->stack = native ? pz_native_blocked_stack(native, &thread->wait, &thread->python)
                           : thread->python.stack;
    if (thread->should_recount && !pz_read_status(&thread->files, &thread->status))
        return PZ_ENDED;
    if (!pz_read_progress(&thread->files, &thread->progress))
        return PZ_ENDED;
    if (!is_same_progress(before, &thread->progress))
        return PZ_TORN;
    if (thread->should_recount)
        thread->lost_arrivals = departures_in(&thread->status) - thread->progress.arrivals;
    thread->should_recount = false;

    /* Where only departures are counted, it could have been woken and still be running. */
    struct pz_placement placement;
    if (!before->arrivals && pz_read_placement(&thread->files, &placement) && placement.is_runnable)
        return PZ_TORN;
    return PZ_SEEN;
}

/* The counts at an earlier tick. */
struct earlier {
    struct pz_progress progress;
    struct pz_thread_status status;
    bool is_last_tick; /* Both are from the last tick, and the thread was then runnable. */
};

static bool is_on_a_cpu(struct pz_sampled_thread *thread, const struct earlier *earlier)
{
    uint64_t departures = departures_in(&thread->status);
    uint64_t arrivals = thread->progress.arrivals;
    if (!arrivals)
        return true;
    /* A thread that has used time and has not left its CPU is still on it, whatever was counted. */
    if (earlier->is_last_tick && departures == departures_in(&earlier->status) &&
        thread->progress.cpu_ns != earlier->progress.cpu_ns)
        thread->lost_arrivals = departures + 1 - arrivals;
    return arrivals + thread->lost_arrivals > departures;
}

/* If a thread has been runnable all the time since the last tick, then whatever part of that time
 * the kernel has not yet accounted for is the wait that it is in now. */
static bool was_waiting_before(const struct pz_sampled_thread *thread,
                               const struct earlier *earlier, const struct pz_tick *tick)
{
    if (!earlier->is_last_tick || thread->status.blocks != earlier->status.blocks)
        return false;
    uint64_t accounted_ns = (thread->progress.cpu_ns - earlier->progress.cpu_ns) +
                            (thread->progress.delay_ns - earlier->progress.delay_ns);
    return (int64_t)accounted_ns < (tick->at_ns - tick->previous_ns) * 3 / 4;
}

/* The thread is runnable and has no CPU, which may be only because the sampler has it. */
static enum pz_sighting finish_queued(struct pz_sampled_thread *thread,
                                      const struct earlier *earlier, struct pz_tick *tick)
{
    struct pz_placement placement;
    if (!pz_read_placement(&thread->files, &placement))
        return PZ_ENDED;
    if (placement.cpu != tick->cpu || was_waiting_before(thread, earlier, tick)) {
        thread->wait.waiting = PZ_WAITING_CPU;
        thread->should_recount = true;
        return PZ_SEEN;
    }
    /* It has been woken, and nothing shows whether that was before the sampler came. */
    if (thread->status.preemptions == earlier->status.preemptions)
        return PZ_UNSEEN;
    thread->is_displaced = tick->has_displaced = true;
    return PZ_SEEN;
}

static enum pz_sighting finish_runnable(struct pz_sampled_thread *thread,
                                        const struct pz_progress *before,
                                        const struct earlier *earlier, struct pz_tick *tick)
{
    if (!pz_read_status(&thread->files, &thread->status) ||
        !pz_read_progress(&thread->files, &thread->progress))
        return PZ_ENDED;
    if (!thread->status.is_runnable || thread->progress.arrivals != before->arrivals ||
        thread->progress.departures != before->departures)
        return PZ_TORN;
    enum pz_sighting sighting = PZ_SEEN;
    if (!is_on_a_cpu(thread, earlier)) {
        if (!is_same_progress(before, &thread->progress))
            return PZ_TORN;
        sighting = finish_queued(thread, earlier, tick);
    }
    thread->runnable_at_ns = tick->at_ns;
    thread->stack = thread->python.stack;
    return sighting;
}

static enum pz_sighting read_afresh(struct pz_sampled_thread *thread,
                                    const struct pz_stack_readers *readers, struct pz_tick *tick,
                                    struct pz_progress before)
{
    struct earlier earlier = {thread->progress, thread->status,
                              thread->runnable_at_ns == tick->previous_ns};
    for (int attempt = 1;; attempt++) {
        if (!read_wait(thread))
            return PZ_ENDED;
        enum pz_sighting sighting;
        if (!read_python_stack(thread, readers->python))
            sighting = PZ_TORN;
        else if (thread->wait.waiting == PZ_RUNNING)
            sighting = finish_runnable(thread, &before, &earlier, tick);
        else
            sighting = finish_blocked(thread, readers->native, &before);
        thread->at_ns = thread->python.at_ns;
        if (sighting != PZ_TORN || attempt == MAX_ATTEMPTS)
            return sighting;
        if (!pz_read_progress(&thread->files, &before))
            return PZ_ENDED;
    }
}

static bool is_as_last_seen(struct pz_sampled_thread *thread, const struct pz_progress *progress,
                            bool checks_for_waking)
{
    if (!pz_thread_has_sample(thread) || !is_same_progress(progress, &thread->progress))
        return false;
    if (thread->wait.waiting == PZ_RUNNING || thread->wait.is_pending)
        return false;
    if (thread->wait.waiting == PZ_WAITING_CPU)
        return false; /* It may be on a CPU after an arrival that the kernel has missed. */
    if (!progress->departures && !progress->arrivals)
        return false; /* This kernel counts nothing. */
    if (progress->arrivals && !checks_for_waking)
        return true;
    struct pz_placement placement;
    return pz_read_placement(&thread->files, &placement) && !placement.is_runnable;
}

void pz_thread_observe(struct pz_sampled_thread *thread, const struct pz_stack_readers *readers,
                       struct pz_tick *tick, bool checks_for_waking)
{
    struct pz_progress progress;
    thread->is_displaced = false;
    if (!pz_read_progress(&thread->files, &progress)) {
        thread->sighting = PZ_ENDED;
    } else if (is_as_last_seen(thread, &progress, checks_for_waking)) {
        thread->sighting = PZ_UNCHANGED;
        thread->at_ns = tick->at_ns;
    } else {
        thread->sighting = read_afresh(thread, readers, tick, progress);
    }
    if (pz_thread_files_are_too_many(&thread->files))
        close_files(thread);
}
