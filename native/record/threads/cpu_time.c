/* Divides the process's CPU time between the threads that have zones and those that have none. */
#include "record/threads/cpu_time.h"

#include <inttypes.h>
#include <pthread.h>

#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "support/text.h"

/* For the present recording. Guarded by the lock. */
static struct {
    int64_t started_at_ns;     /* when the first thread joined */
    int64_t process_before_ns; /* the process's CPU time then */
    int64_t joined_threads_ns;
} cpu_time;

void pz_cpu_time_watch(struct pz_thread *thread)
{
    if (thread->identity.index == 0) {
        cpu_time.started_at_ns = pz_system_monotonic_ns();
        cpu_time.process_before_ns = pz_system_process_cpu_ns();
        cpu_time.joined_threads_ns = 0;
    }
    pthread_getcpuclockid(pthread_self(), &thread->counting.cpu_clock);
    /* Since the start, the thread cannot have run for longer than the time that has passed. */
    int64_t thread_cpu_ns = pz_system_thread_cpu_ns();
    int64_t elapsed_ns = pz_system_monotonic_ns() - cpu_time.started_at_ns;
    thread->counting.cpu_before_ns = pz_max(thread_cpu_ns - elapsed_ns, 0);
}

void pz_cpu_time_add(const struct pz_thread *thread)
{
    int64_t used_ns =
        pz_system_clock_ns(thread->counting.cpu_clock) - thread->counting.cpu_before_ns;
    cpu_time.joined_threads_ns += pz_max(used_ns, 0);
}

void pz_cpu_time_define(void)
{
    char note[80];
    int64_t process_ns = pz_system_process_cpu_ns() - cpu_time.process_before_ns;
    int64_t other_threads_ns = pz_max(process_ns - cpu_time.joined_threads_ns, 0);
    pz_set_text(note, "cpu=%" PRId64 " %" PRId64, cpu_time.joined_threads_ns, other_threads_ns);
    pz_define(PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of(note));
}
