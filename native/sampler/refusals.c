/* Goes through the kernel's tests for reading another process, to find the one that fails. The
 * sentences name no process, so that a report can say each once. */
#include "sampler/refusals.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sampler/memory.h"
#include "support/text.h"

#define NO_SAMPLES "stacks are not sampled: "
#define NONE_OF_ONE "the stacks of a process are not sampled: "

static const char *status_field(pid_t pid, const char *label)
{
    static char text[65536];
    const char *line =
        pz_read_text(text, sizeof text, "/proc/%d/status", pid) ? strstr(text, label) : NULL;
    return line ? line + strlen(label) : "";
}

static bool can_read_self(void)
{
    char original = 0, copy;
    return pz_read_memory(getpid(), (uintptr_t)&original, &copy, 1);
}

static bool may_trace_any(void)
{
    return strtoull(status_field(getpid(), "\nCapEff:"), NULL, 16) >> CAP_SYS_PTRACE & 1;
}

/* The real, effective and saved ids must all be ours. */
static bool has_other_id(pid_t pid, const char *label, unsigned ours)
{
    unsigned real, effective, saved;
    return sscanf(status_field(pid, label), "%u %u %u", &real, &effective, &saved) == 3 &&
           (real != ours || effective != ours || saved != ours);
}

/* /proc gives the files of such a process to root. */
static bool is_undumpable(pid_t pid)
{
    char path[64];
    struct stat status;
    pz_set_text(path, "/proc/%d/mem", pid);
    return stat(path, &status) == 0 && status.st_uid != getuid();
}

static int yama_scope(void)
{
    char text[16];
    return pz_read_text(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope") ? atoi(text) : 0;
}

const char *pz_describe_refusal(pid_t pid)
{
    bool can_read = can_read_self();
    if (!can_read && errno == ENOSYS)
        return NO_SAMPLES
            "this kernel or sandbox lacks process_vm_readv, as gVisor may; use --no-stacks";
    if (!can_read)
        return NO_SAMPLES "a seccomp filter forbids process_vm_readv; allow that one "
                          "system call, or use --no-stacks";
    int scope = yama_scope();
    if (scope >= 3)
        return NO_SAMPLES "kernel.yama.ptrace_scope is 3, which only a reboot can lower; boot with "
                          "it at 1, or use --no-stacks";
    if (!may_trace_any()) {
        if (scope == 2)
            return NO_SAMPLES "kernel.yama.ptrace_scope is 2; run `sudo sysctl "
                              "kernel.yama.ptrace_scope=1`, or use --no-stacks";
        if (has_other_id(pid, "\nUid:", getuid()) || has_other_id(pid, "\nGid:", getgid()))
            return NONE_OF_ONE "it has changed its user or group; start the run as that user, or "
                               "with CAP_SYS_PTRACE (in Docker, --cap-add SYS_PTRACE)";
        if (is_undumpable(pid))
            return NONE_OF_ONE "it is not dumpable; have it call prctl(PR_SET_DUMPABLE, 1), or "
                               "start the run with CAP_SYS_PTRACE";
        if (scope == 1)
            return NONE_OF_ONE "kernel.yama.ptrace_scope is 1, and the process has named another "
                               "tracer or is in a PID namespace of its own; have it call "
                               "prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)";
    }
    return NONE_OF_ONE "the kernel forbids reading it, as it does if the process is not dumpable "
                       "or if AppArmor or SELinux denies ptrace; start the run with "
                       "CAP_SYS_PTRACE, or allow ptrace in that policy";
}
