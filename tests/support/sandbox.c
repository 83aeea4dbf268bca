/* Stands in for a sandbox such as gVisor, when preloaded under an unchanged perfzone.
 *
 * It hides the paths that start with any of those in SANDBOX_HIDES, which has colons between them.
 * Like gVisor, it refuses perf_event_open and pidfd_open, and reports no faults or switches.
 * With SANDBOX_HAS_PERF, it leaves perf_event_open alone. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static bool is_hidden(const char *path)
{
    for (const char *prefix = getenv("SANDBOX_HIDES"); prefix && *prefix;) {
        size_t length = strcspn(prefix, ":");
        if (!strncmp(path, prefix, length)) {
            errno = ENOENT;
            return true;
        }
        prefix += length + (prefix[length] == ':');
    }
    return false;
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    return is_hidden(path) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

DIR *opendir(const char *path) { return is_hidden(path) ? NULL : NEXT(opendir)(path); }

int access(const char *path, int mode) { return is_hidden(path) ? -1 : NEXT(access)(path, mode); }

int stat64(const char *path, struct stat64 *status)
{
    return is_hidden(path) ? -1 : fstatat64(AT_FDCWD, path, status, 0);
}

static void clear_counts(struct rusage *usage)
{
    if (usage)
        usage->ru_minflt = usage->ru_majflt = usage->ru_nvcsw = usage->ru_nivcsw = 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
    int result = NEXT(getrusage)(who, usage);
    clear_counts(usage);
    return result;
}

pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    pid_t result = NEXT(wait4)(pid, status, options, usage);
    clear_counts(usage);
    return result;
}

long syscall(long number, ...)
{
    bool refuses_perf = !getenv("SANDBOX_HAS_PERF");
    if ((number == SYS_perf_event_open && refuses_perf) || number == SYS_pidfd_open) {
        errno = number == SYS_perf_event_open ? ENODEV : ENOSYS;
        return -1;
    }
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int at = 0; at < 6; at++)
        a[at] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_openat && is_hidden((const char *)a[1]))
        return -1;
    return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
