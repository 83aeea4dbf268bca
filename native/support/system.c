/* Reads the clocks, and wraps the system calls that need more than the C library gives. */

#include "support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "support/own_io.h"
#include "support/text.h"

bool pz_system_trusts_ticks(void)
{
    static const char path[] = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    char name[32];
    return pz_read_text(name, sizeof name, "%s", path) && !strcmp(name, PZ_TICKS_NAME);
}

int64_t pz_system_clock_ns(clockid_t clock)
{
    struct timespec time;
    if (clock_gettime(clock, &time))
        return -1;
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t pz_system_monotonic_ns(void) { return pz_system_clock_ns(CLOCK_MONOTONIC); }
int64_t pz_system_wall_ns(void) { return pz_system_clock_ns(CLOCK_REALTIME); }
int64_t pz_system_thread_cpu_ns(void) { return pz_system_clock_ns(CLOCK_THREAD_CPUTIME_ID); }
int64_t pz_system_process_cpu_ns(void) { return pz_system_clock_ns(CLOCK_PROCESS_CPUTIME_ID); }

bool pz_system_thread_usage(struct rusage *usage) { return !getrusage(RUSAGE_THREAD, usage); }

int64_t pz_system_max_open_files(void)
{
    struct rlimit limit = {.rlim_cur = 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)pz_min(limit.rlim_cur, (rlim_t)INT32_MAX);
}

void pz_system_close(int fd) { syscall(SYS_close, fd); }

int pz_system_move_up(int fd)
{
    enum { PREFERRED_FD = 256, STANDARD_STREAMS = 3 };
    int64_t limit = pz_system_max_open_files();
    int lowest = (int)pz_min(limit / 4 + STANDARD_STREAMS, PREFERRED_FD);
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    pz_system_close(fd);
    if (moved < limit - limit / 4)
        return pz_max(moved, 0);
    pz_system_close(moved);
    return 0;
}

ssize_t pz_system_write(int fd, const void *bytes, size_t size)
{
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    ssize_t written;
    do {
        uint64_t noted = pz_own_write_begin(size);
        written = write(fd, bytes, size);
        pz_own_write_end(size, written < 0 ? -errno : written, noted);
    } while (written < 0 && errno == EINTR);
    int error = errno;
    if (written < 0 && (error == EPIPE || error == EFBIG)) {
        /* Consume the signal that the write raised, so that it is not delivered once unblocked. */
        sigdelset(&fatal, error == EPIPE ? SIGXFSZ : SIGPIPE);
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return written;
}

int pz_system_perf_open(struct perf_event_attr *attr, int tid, int cpu, int leader)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

void pz_system_replace_mapping(void *address, uint64_t bytes)
{
    /* This bypasses mmap(), which ThreadSanitizer takes for a write to every byte. */
    syscall(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
