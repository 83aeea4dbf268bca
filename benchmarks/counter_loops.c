/* The native loops that counters.py times: zones, the bare system calls under them, and PAPI. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perfzone.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EVENTS = 4 };

int zones(int calls)
{
    while (calls--) {
        PZ_ZONE("x");
    }
    return 0;
}

int reads_of_proc(int calls)
{
    char text[256];
    int fd = open("/proc/thread-self/io", O_RDONLY);
    ssize_t got = 1;
    for (int probe = 0; probe < 2 * calls && got > 0; probe++)
        got = pread(fd, text, sizeof text, 0);
    close(fd);
    return got <= 0;
}

static int descriptors[EVENTS];

int open_bare(void)
{
    static const uint64_t configs[EVENTS] = {PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                             PERF_COUNT_SW_PAGE_FAULTS_MAJ,
                                             PERF_COUNT_SW_ALIGNMENT_FAULTS};
    for (int at = 0; at < EVENTS; at++) {
        struct perf_event_attr attr = {
            .size = sizeof attr,
            .type = PERF_TYPE_SOFTWARE,
            .config = configs[at],
            .read_format =
                PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .disabled = !at,
            .exclude_kernel = 1,
            .exclude_hv = 1,
        };
        descriptors[at] =
            (int)syscall(SYS_perf_event_open, &attr, 0, -1, at ? descriptors[0] : -1, 0);
        if (descriptors[at] < 0)
            return -1;
    }
    return ioctl(descriptors[0], PERF_EVENT_IOC_ENABLE, 0);
}

int bare_reads(int calls)
{
    uint64_t values[3 + EVENTS];
    for (int probe = 0; probe < 2 * calls; probe++)
        if (syscall(SYS_read, descriptors[0], values, sizeof values) != sizeof values)
            return -1;
    return 0;
}

/* With no function to return from, which on some machines is much of the cost. */
int inline_reads(int calls)
{
#ifdef __x86_64__
    uint64_t values[3 + EVENTS];
    long got = sizeof values;
    for (int probe = 0; probe < 2 * calls && got == sizeof values; probe++)
        __asm__ volatile("syscall"
                         : "=a"(got)
                         : "a"((long)SYS_read), "D"((long)descriptors[0]), "S"(values),
                           "d"(sizeof values)
                         : "rcx", "r11", "memory");
    return got != sizeof values;
#else
    return bare_reads(calls);
#endif
}

int close_bare(void)
{
    for (int at = 0; at < EVENTS; at++)
        close(descriptors[at]);
    return 0;
}

#ifdef WITH_PAPI
#include <papi.h>

static int set = PAPI_NULL;

int open_papi(void)
{
    static const char *const names[EVENTS] = {"perf::CPU-CLOCK", "perf::MINOR-FAULTS",
                                              "perf::MAJOR-FAULTS", "perf::PAGE-FAULTS"};
    if (!PAPI_is_initialized() && PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT)
        return -1;
    int error = PAPI_create_eventset(&set);
    for (int at = 0; at < EVENTS && !error; at++)
        error = PAPI_add_named_event(set, names[at]);
    return error ? error : PAPI_start(set);
}

/* Its cheapest way to measure a region, and it keeps nothing. */
int papi_reads(int calls)
{
    long long values[EVENTS];
    for (int probe = 0; probe < 2 * calls; probe++)
        if (PAPI_read(set, values))
            return -1;
    return 0;
}

int close_papi(void)
{
    long long values[EVENTS];
    return PAPI_stop(set, values) || PAPI_cleanup_eventset(set) || PAPI_destroy_eventset(&set);
}
#endif
