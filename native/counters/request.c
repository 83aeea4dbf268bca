/* Checks the events and the target that a user has asked to count. */

#include "counters/request.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "format/format.h"
#include "support/text.h"

/* These are the special values that perf_event_open takes for a pid and a CPU. */
enum { CALLER = 0, EVERY_PROCESS = -1, ANY_CPU = -1 };

bool pz_request_events(struct pz_plan *plan, const char *list, struct pz_error *error)
{
    plan->options = (struct pz_plan_options){PZ_CALLING_THREAD, .slot_limit = PZ_MAX_EVENTS};
    return pz_events_parse(&plan->events, list, error) && pz_check_read_method(error);
}

static long online_cpus(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? count : 1;
}

/* A sandbox may hide sysfs, so there are two more ways to know of a CPU. */
static bool has_cpu(int64_t cpu)
{
    if (cpu < 0)
        return false;
    char path[64];
    pz_set_text(path, "/sys/devices/system/cpu/cpu%" PRId64, cpu);
    if (!access(path, F_OK) || cpu < online_cpus())
        return true;
    cpu_set_t allowed;
    return cpu < CPU_SETSIZE && !sched_getaffinity(0, sizeof allowed, &allowed) &&
           CPU_ISSET((size_t)cpu, &allowed);
}

/* Whether there is such a process or thread, which may be another user's. */
static bool has_process(int64_t pid)
{
    return pid > 0 && pid <= INT_MAX && (!kill((pid_t)pid, 0) || errno != ESRCH);
}

bool pz_request_target(struct pz_target *target, int64_t pid, int64_t cpu, pz_counter_scope scope,
                       struct pz_error *error)
{
    if (scope != PZ_DEFAULT_SCOPE && scope != PZ_THREAD_SCOPE && scope != PZ_PROCESS_SCOPE)
        return pz_refuse(error, EINVAL, "%d is not a pz_counter_scope", (int)scope);
    if (cpu != ANY_CPU && !has_cpu(cpu))
        return pz_refuse(error, EINVAL, "there is no CPU %" PRId64 "; give 0 to %ld", cpu,
                         online_cpus() - 1);
    if (pid == EVERY_PROCESS && cpu == ANY_CPU)
        return pz_refuse(error, EINVAL, "all processes can be counted only on one CPU; name it");
    if (pid != CALLER && pid != EVERY_PROCESS && !has_process(pid))
        return pz_refuse(error, ESRCH, "there is no process %" PRId64, pid);

    *target = (struct pz_target){.pid = (pid_t)pid, .cpu = (int)cpu};
    if (pid != EVERY_PROCESS)
        target->threads = scope == PZ_PROCESS_SCOPE || (pid != CALLER && scope == PZ_DEFAULT_SCOPE);
    if (target->threads && pid == getpid())
        target->pid = CALLER;
    return true;
}
