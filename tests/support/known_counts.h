/* Work whose counts are known, for the tests' C and C++ programs. Define _GNU_SOURCE first. */
#include <dlfcn.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile char watched_bytes[16] __attribute__((aligned(8)));

/* The event that counts the pokes of number 0 or 1. */
static inline const char *watch(int number)
{
    static char events[2][64];
    snprintf(events[number], sizeof events[number], "mem:%p/1:w",
             (void *)&watched_bytes[8 * number]);
    return events[number];
}

static inline void poke(int times, int number)
{
    for (; times; times--)
        watched_bytes[8 * number] = 1;
}

/* Makes that many page faults. */
static inline void touch(size_t pages)
{
    size_t step = (size_t)sysconf(_SC_PAGESIZE);
    void *memory =
        mmap(0, pages * step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * step, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++)
        ((volatile char *)memory)[page * step] = 1;
    munmap(memory, pages * step);
}

static inline void move_to(int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only))
        abort();
}

/* These two need scripted_pmu.c to be preloaded. */
static inline void work(uint64_t cycles)
{
    ((void (*)(uint64_t))dlsym(RTLD_DEFAULT, "pmu_work"))(cycles);
}

static inline void take_counters(int count)
{
    ((void (*)(int))dlsym(RTLD_DEFAULT, "pmu_take"))(count);
}
