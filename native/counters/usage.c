/* Reads getrusage and the CPU clocks as if they were perf's software events. */

#include "counters/usage.h"

#include <linux/perf_event.h>
#include <sys/resource.h>

#include "support/system.h"

bool pz_usage_works(void)
{
    struct rusage usage;
    if (!pz_system_thread_usage(&usage) || getrusage(RUSAGE_SELF, &usage))
        return false;
    /* No process gets this far without a page fault. */
    return usage.ru_minflt != 0;
}

bool pz_usage_can_count(const struct pz_event *event)
{
    uint64_t config = event->encodings[0].config[0];
    if (!pz_event_is_software(event, config) || config >= PZ_USAGE_COUNTS ||
        config == PERF_COUNT_SW_CPU_MIGRATIONS)
        return false;
    /* getrusage cannot tell user mode from kernel mode. */
    if (event->modes_given && event->modes != PZ_MODE_BOTH)
        return false;
    return pz_usage_works();
}

bool pz_usage_read(uint64_t counts[PZ_USAGE_COUNTS], bool whole_process)
{
    struct rusage usage;
    int64_t cpu_ns = whole_process ? pz_system_process_cpu_ns() : pz_system_thread_cpu_ns();
    if (cpu_ns < 0)
        return false;
    bool read = whole_process ? !getrusage(RUSAGE_SELF, &usage) : pz_system_thread_usage(&usage);
    if (!read)
        return false;
    counts[PERF_COUNT_SW_CPU_CLOCK] = counts[PERF_COUNT_SW_TASK_CLOCK] = (uint64_t)cpu_ns;
    counts[PERF_COUNT_SW_PAGE_FAULTS] = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
    counts[PERF_COUNT_SW_CONTEXT_SWITCHES] = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
    counts[PERF_COUNT_SW_CPU_MIGRATIONS] = 0;
    counts[PERF_COUNT_SW_PAGE_FAULTS_MIN] = (uint64_t)usage.ru_minflt;
    counts[PERF_COUNT_SW_PAGE_FAULTS_MAJ] = (uint64_t)usage.ru_majflt;
    return true;
}
