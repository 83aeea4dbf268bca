#include "counters/advice.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "events/pmus.h"
#include "support/text.h"

#define say(...) snprintf(problem, PZ_PROBLEM_BYTES, __VA_ARGS__)

static bool is_filtered(void)
{
    char status[4096];
    return pz_read_text(status, sizeof status, "/proc/self/status") &&
           strstr(status, "\nSeccomp:\t2");
}

static void advise_on_refusal(char *problem, int error, const struct pz_event *event,
                              const struct pz_target *target)
{
    char text[16];
    bool has_perf = pz_read_text(text, sizeof text, "/proc/sys/kernel/perf_event_paranoid");
    int level = atoi(text), needed = target->pid < 0                          ? 0
                                     : event && event->modes & PZ_MODE_KERNEL ? 1
                                                                              : 2;
    static const char *const allowed[] = {"whole CPUs", "in the kernel", "their own programs"};

    if (error != EACCES && is_filtered())
        say("a seccomp filter refuses perf_event_open (%s); in Docker, add --cap-add PERFMON",
            strerror(error));
    else if (!has_perf || error == ENOSYS)
        say("this kernel or sandbox has no perf events");
    else if (level > needed && error == EACCES)
        say("kernel.perf_event_paranoid is %d; `sysctl kernel.perf_event_paranoid=%d` lets users "
            "count %s",
            level, needed, allowed[needed]);
    else if (target->pid > 0)
        say("this user may not inspect process %d; run as its owner", (int)target->pid);
    else
        say("the kernel refuses (%s); look for a security module, such as SELinux",
            strerror(error));
}

static void advise_on_event(char *problem, int error, const struct pz_event *event,
                            const struct pz_target *target)
{
    if (event && event->encodings[0].type == PERF_TYPE_BREAKPOINT)
        say(error == ENOSPC ? "every breakpoint register is taken; name fewer, or use --passes auto"
                            : "this CPU cannot watch that: check the address's alignment, the "
                              "length and the access");
    else if (event && event->family == PZ_FAMILY_DEVICE && target->pid >= 0)
        say("its PMU does not count single programs; try `perfzone stat --pid -1 --cpu 0`");
    else if (error == EINVAL && target->threads && !target->pid)
        say("counting all of a process's threads needs Linux 5.13");
    else
        say("this %s does not have it (%s)",
            event && event->family == PZ_FAMILY_CORE ? "CPU" : "kernel", strerror(error));
}

void pz_advise(char problem[PZ_PROBLEM_BYTES], int error, const struct pz_event *event,
               const struct pz_target *target)
{
    struct pz_pmus pmus;
    pz_core_pmus(&pmus);
    if (event && event->family == PZ_FAMILY_CORE && !pmus.count && !access(PZ_PMU_DIRECTORY, R_OK))
        say("this machine has no hardware counters; a virtual machine needs its host to pass the "
            "PMU through");
    else if (error == EACCES || error == EPERM || error == ENOSYS)
        advise_on_refusal(problem, error, event, target);
    else if (error == EMFILE || error == ENFILE)
        say("counters would take too many of the program's descriptors; raise `ulimit -n`");
    else if (error == ENOMEM)
        say("there is no locked memory left for counters; raise `ulimit -l`");
    else if (error == EBUSY)
        say("another program has the PMU to itself");
    else if (error == ESRCH)
        say("there is no process %d", (int)target->pid);
    else if (error == EBADF)
        say("the program closed the counters' descriptors");
    else if (error == EAGAIN)
        say("the process was starting threads too fast to follow");
    else if (error == ECHILD)
        say("a thread was starting or ending just as they were read");
    else
        advise_on_event(problem, error, event, target);
}
