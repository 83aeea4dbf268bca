/* Chooses the advice for each errno that opening or reading an event can give. */

#include "counters/advice.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "events/pmus.h"
#include "support/text.h"

/* Values of kernel.perf_event_paranoid. Each also allows all that the higher ones do. */
enum { ALLOWS_WHOLE_CPUS = 0, ALLOWS_KERNEL_MODE = 1, ALLOWS_OWN_PROGRAMS = 2 };

/* Writes into the enclosing function's `problem`. */
#define say(...) snprintf(problem, PZ_PROBLEM_BYTES, __VA_ARGS__)

#define NO_PERF_EVENTS "this kernel or sandbox has no perf events"

/* This is not inlined, so that its buffer is on the stack only while it is needed. */
static PZ_NOINLINE bool has_seccomp_filter(void)
{
    char status[4096];
    return pz_read_text(status, sizeof status, "/proc/self/status") &&
           strstr(status, "\nSeccomp:\t2");
}

/* The highest kernel.perf_event_paranoid at which any user may count this. */
static int paranoid_level_needed(const struct pz_event *event, const struct pz_target *target)
{
    if (target->pid < 0)
        return ALLOWS_WHOLE_CPUS;
    if (event && event->modes & PZ_MODE_KERNEL)
        return ALLOWS_KERNEL_MODE;
    return ALLOWS_OWN_PROGRAMS;
}

/* Covers the errors that mean that this process may not use perf as it asked to. */
static void advise_on_permission(char *problem, int error, const struct pz_event *event,
                                 const struct pz_target *target)
{
    static const char *const allowed[] = {
        [ALLOWS_WHOLE_CPUS] = "whole CPUs",
        [ALLOWS_KERNEL_MODE] = "in the kernel",
        [ALLOWS_OWN_PROGRAMS] = "their own programs",
    };
    char text[16];
    char *end_of_level;
    pz_read_text(text, sizeof text, "/proc/sys/kernel/perf_event_paranoid");
    int level = (int)strtol(text, &end_of_level, 10);
    bool knows_level = end_of_level > text;
    int needed = paranoid_level_needed(event, target);

    if (error != EACCES && has_seccomp_filter())
        say("a seccomp filter refuses perf_event_open (%s); in Docker, add --cap-add PERFMON",
            strerror(error));
    else if (error == ENOSYS)
        say(NO_PERF_EVENTS);
    else if (!knows_level)
        say("the kernel or a sandbox refuses (%s), and /proc does not show "
            "kernel.perf_event_paranoid, which must be at most %d",
            strerror(error), needed);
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

/* Whether even the plainest event is refused in the same way, as gVisor refuses all with ENODEV. */
static bool refuses_every_event(int error)
{
    struct pz_encoding clock = {PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_TASK_CLOCK}};
    return pz_try_opening(&clock, PZ_MODE_USER, &PZ_CALLING_THREAD, NULL) == error;
}

/* Whether this is a raw event that the user did not write as one, where no PMU has the raw type. */
static bool is_for_unknown_core(const struct pz_event *event, const struct pz_pmus *pmus)
{
    return event && !event->any_core && event->encodings[0].type == PERF_TYPE_RAW &&
           pmus->count > 1 && pmus->items[0].type != PERF_TYPE_RAW;
}

/* Covers the errors that mean that this machine cannot count the event as it was asked to. */
static void advise_on_event(char *problem, int error, const struct pz_event *event,
                            const struct pz_target *target, const struct pz_pmus *pmus)
{
    if (refuses_every_event(error))
        say(NO_PERF_EVENTS);
    else if (is_for_unknown_core(event, pmus))
        say("its encoding does not say which kind of core it is for; name the PMU, as in "
            "%s/event=%#llx/",
            pmus->items[0].name, (unsigned long long)event->encodings[0].config[0]);
    else if (event && event->encodings[0].type == PERF_TYPE_BREAKPOINT)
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
        advise_on_permission(problem, error, event, target);
    else if (error == EMFILE || error == ENFILE)
        say("counters would take too many of the program's descriptors; raise `ulimit -n`");
    else if (error == ENOMEM)
        say("there is no locked memory left for counters; raise `ulimit -l`");
    else if (error == ENOTTY)
        say("a sandbox refuses ioctl, which perf events need");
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
        advise_on_event(problem, error, event, target, &pmus);
}
