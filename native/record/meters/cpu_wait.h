/* Divides a thread's time off the CPU into sleeping, and waiting for a CPU.
 *
 * The switches show whether the thread was preempted or went to sleep, but not when it was woken:
 *
 *     running |  asleep  |  woken, but with no CPU  | running |  preempted  | running
 *             ^ switch out                          ^ switch in
 *
 * The kernel's run delay (run_delay.h) has both kinds of wait, also in a throttled cgroup. It lacks
 * the time that a hypervisor takes from a running thread. So the switches decide for an interval
 * with no sleep, and the run delay for one that has a sleep.
 *
 * Even an idle CPU takes a while to wake. That is a cost of sleeping, and says nothing of a
 * shortage of CPUs, so wake-ups that are quick on average count as part of the sleep.
 */
#ifndef PZ_RECORD_CPU_WAIT_H
#define PZ_RECORD_CPU_WAIT_H

#include "record/base/thread.h"

/* Sets the calling thread up, once its counters are open. Needs the lock. */
void pz_cpu_wait_open(struct pz_thread *thread);

/* Given what pz_counters_off_cpu_ns has just returned for a probe at `now_ns`, returns the part of
 * it that the thread spent waiting for a CPU. `switches` leaves out the recorder's own. */
int64_t pz_cpu_wait_ns(struct pz_thread *thread, int64_t now_ns, int64_t off_cpu_ns,
                       uint64_t switches);

#endif
