/* The clocks, which tests script by wrapping these functions at link time, and the few system calls
 * that the C library lacks. */
#ifndef PZ_SYSTEM_H
#define PZ_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "support/compiler.h"

struct perf_event_attr;
struct rusage;

#if defined(__x86_64__)
#define PZ_TICKS_NAME "tsc"
#elif defined(__aarch64__)
#define PZ_TICKS_NAME "arch_sys_counter"
#else
#error "perfzone runs on x86-64 and arm64"
#endif

#ifdef PZ_SCRIPTED_TICKS
uint64_t pz_system_ticks(void);
#else
/* The CPU's own counter. The read is not fenced: that would cost more than the few dozen cycles
 * by which it can drift against the instructions around it. */
PZ_INLINE uint64_t pz_system_ticks(void)
{
#if defined(__x86_64__)
    uint64_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high)::"memory");
    return high << 32 | low;
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
    return ticks;
#endif
}
#endif

/* Whether the kernel keeps time by that counter, and so has checked that all CPUs agree on it. */
bool pz_system_trusts_ticks(void);

int64_t pz_system_monotonic_ns(void);
int64_t pz_system_wall_ns(void);

/* These three return a negative number if the kernel refuses. */
int64_t pz_system_thread_cpu_ns(void);
int64_t pz_system_process_cpu_ns(void);
int64_t pz_system_clock_ns(clockid_t clock);

bool pz_system_thread_usage(struct rusage *usage);

/* How many files the process may have open, as `ulimit -n` shows. */
int64_t pz_system_max_open_files(void);

/* As close(), but the thread cannot be cancelled in it. */
void pz_system_close(int fd);

/* Moves a descriptor to a high number and returns that. The old number is closed in any case.
 * Returns 0 if no number is free below the top quarter of the program's limit. */
int pz_system_move_up(int fd);

/* As write(), but a closed pipe or `ulimit -f` gives only an error, and no fatal signal. */
ssize_t pz_system_write(int fd, const void *bytes, size_t size);

/* Calls perf_event_open(). Returns a descriptor, or -1 with errno set. */
int pz_system_perf_open(struct perf_event_attr *attr, int tid, int cpu, int leader);

/* Puts private zeroed memory in place of a mapping, in one step. The file or event behind it is
 * released, and a thread that is still using the addresses comes to no harm. */
void pz_system_replace_mapping(void *address, uint64_t bytes);

#endif
