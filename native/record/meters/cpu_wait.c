/* Decides when to read a thread's run delay, and how much of it is an interval's. See
 * cpu_wait.h. */
#include "record/meters/cpu_wait.h"

#include <errno.h>

#include "record/base/lock.h"
#include "record/base/text.h"
#include "record/meters/events.h"
#include "record/meters/run_delay.h"
#include "record/storage/definitions.h"
#include "record/storage/warnings.h"
#include "support/portability.h"
#include "support/text.h"

enum {
    /* A wake-up that takes less than this is quick. So after less time than this off the CPU, there
     * is nothing to read. */
    SLOW_WAKE_UP_NS = 100000,

    /* It takes this much time off the CPU to be worth opening the file. */
    WORTH_OPENING_NS = 1000000,
};

/* Has the recording say why wake-ups are not seen. Needs the lock. */
static void note_failure(int error)
{
    char reason[160];
    pz_set_text(reason, "cannot read /proc/thread-self/schedstat: %s",
                error == ENODATA ? "the kernel keeps no figures there" : strerror(error));
    uint32_t preempted_slot = pz_recorded_events()->slot_count - 1;
    pz_define(PZ_DEFINE_REASON, preempted_slot, NULL, pz_text_of(reason));
}

/* The same for a probe, which takes the lock only for the first failure. */
static void note_later_failure(const struct pz_thread *thread, int error)
{
    if (pz_load(&thread->status.retired) || !pz_first_time_past(PZ_LIMIT_NO_RUN_DELAY))
        return;
    pz_lock();
    if (!thread->status.retired)
        note_failure(error);
    pz_unlock();
}

void pz_cpu_wait_open(struct pz_thread *thread)
{
    thread->cpu_wait = (struct pz_thread_cpu_wait){.run_delay_ns = -1};
    if (!thread->fast.counters.sources[PZ_TASK_CLOCK])
        return;
    pz_run_delay_join(thread);
    int64_t run_delay_ns = thread->cpu_wait.run_delay_ns = pz_run_delay_ns(thread);
    if (run_delay_ns < 0 && pz_first_time_past(PZ_LIMIT_NO_RUN_DELAY))
        note_failure((int)-run_delay_ns);
}

/* The bounds of the run delay of one interval. */
struct bounds {
    int64_t least_ns, most_ns;
};

/* Returns false, and leaves the interval's time among the unread, if there is no new reading.
 *
 * A reading covers more than the interval. It also has the time that was left unread before it, and
 * any wait between the probe's time and the reading itself, which belongs to the next interval. */
static bool read_bounds(struct pz_thread *thread, int64_t now_ns, int64_t off_cpu_ns,
                        struct bounds *bounds)
{
    struct pz_thread_cpu_wait *wait = &thread->cpu_wait;
    int64_t earlier_ns = wait->unread_ns;
    wait->unread_ns += off_cpu_ns;
    int64_t due_ns = wait->schedstat.is_kept ? SLOW_WAKE_UP_NS : WORTH_OPENING_NS;
    if (wait->run_delay_ns < 0 || wait->unread_ns < due_ns)
        return false;

    int64_t run_delay_ns = pz_run_delay_ns(thread);
    if (run_delay_ns < 0) {
        note_later_failure(thread, (int)-run_delay_ns);
        return false;
    }
    int64_t increase_ns = run_delay_ns - wait->run_delay_ns;
    int64_t late_ns = pz_system_monotonic_ns() - now_ns;
    *bounds = (struct bounds){increase_ns - earlier_ns - late_ns, increase_ns + wait->late_ns};
    wait->run_delay_ns = run_delay_ns;
    wait->unread_ns = 0;
    wait->late_ns = late_ns;
    return true;
}

int64_t pz_cpu_wait_ns(struct pz_thread *thread, int64_t now_ns, int64_t off_cpu_ns,
                       uint64_t switches)
{
    int64_t preempted_ns = pz_counters_preempted_ns(&thread->fast.counters, off_cpu_ns);
    bool recorder_switched = thread->counting.switched;
    struct bounds delay;
    if ((!switches && !recorder_switched) || !read_bounds(thread, now_ns, off_cpu_ns, &delay))
        return preempted_ns;
    if (preempted_ns == off_cpu_ns)
        return preempted_ns;

    /* If the recorder has slept, as on its lock, then that wake-up was not the program's. */
    if (recorder_switched)
        delay.least_ns -= thread->counting.overhead_ns;
    int64_t waited_ns = pz_min(preempted_ns, delay.most_ns);
    if (switches && delay.least_ns >= (int64_t)switches * SLOW_WAKE_UP_NS)
        waited_ns = pz_max(waited_ns, delay.least_ns);
    return pz_max(0, pz_min(waited_ns, off_cpu_ns));
}
