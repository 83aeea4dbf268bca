/* Times PZ_ZONE and its floor in turn, on as many threads as it is told, each on a CPU of its own.
 * Each thread prints its best batch of either, in nanoseconds a call. */
#define _GNU_SOURCE
#include <perfzone.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* A batch fills four blocks of the file, so even the best includes its growth. */
enum { CALLS = 16384, BATCHES = 100, MOST_THREADS = 2 };

static pthread_barrier_t together;

static inline void read_clock(void)
{
#ifdef __x86_64__
    __asm__ volatile("rdtsc" ::: "rax", "rdx");
#else
    __asm__ volatile("mrs x0, cntvct_el0" ::: "x0");
#endif
}

static void clock_reads(void)
{
    for (int call = 0; call < CALLS; call++) {
        read_clock();
        read_clock();
    }
}

static void zones(void)
{
    for (int call = 0; call < CALLS; call++) {
        PZ_ZONE("x");
    }
}

static void keep_best(double *best_ns, void (*batch)(void))
{
    pthread_barrier_wait(&together);
    int64_t start_ns = pz_now_ns();
    batch();
    double ns = (double)(pz_now_ns() - start_ns) / CALLS;
    *best_ns = ns < *best_ns ? ns : *best_ns;
}

static void *measure(void *cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(atoi(cpu), &only);
    sched_setaffinity(0, sizeof only, &only);
    double floor_ns = 1e9, zone_ns = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        keep_best(&floor_ns, clock_reads);
        keep_best(&zone_ns, zones);
    }
    printf("%f %f %d\n", floor_ns, zone_ns, CALLS * BATCHES);
    return NULL;
}

int main(int count, char **cpus)
{
    pthread_t threads[MOST_THREADS];
    if (count < 2 || count > 1 + MOST_THREADS)
        return 2;
    pthread_barrier_init(&together, NULL, (unsigned)count - 1);
    for (int at = 1; at < count; at++)
        pthread_create(&threads[at - 1], NULL, measure, cpus[at]);
    for (int at = 1; at < count; at++)
        pthread_join(threads[at - 1], NULL);
}
