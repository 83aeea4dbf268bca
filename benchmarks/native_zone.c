/* Times PZ_ZONE and its floors in turn, on as many threads as it is told, each on a CPU of its own.
 * Each thread prints its best batch of each, in nanoseconds a call. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <perfzone.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A batch fills four blocks of the file, so even the best includes its growth. */
enum { CALLS = 16384, BATCHES = 100, MOST_THREADS = 2 };
enum { CALL_BYTES = 16, BLOCK_BYTES = 65536 };

static pthread_barrier_t together;
static int file; /* The threads share it, as they do a recording's. */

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

static void append_blocks(void)
{
    static char block[BLOCK_BYTES];
    for (int bytes = 0; bytes < CALLS * CALL_BYTES; bytes += BLOCK_BYTES)
        if (write(file, block, BLOCK_BYTES) != BLOCK_BYTES)
            abort();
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
    double floor_ns = 1e9, append_ns = 1e9, zone_ns = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        keep_best(&floor_ns, clock_reads);
        keep_best(&append_ns, append_blocks);
        keep_best(&zone_ns, zones);
    }
    printf("%f %f %f %d\n", floor_ns, append_ns, zone_ns, CALLS * BATCHES);
    return NULL;
}

/* The arguments are a file to append to, and then a CPU for each thread. */
int main(int count, char **arguments)
{
    pthread_t threads[MOST_THREADS];
    int thread_count = count - 2;
    if (thread_count < 1 || thread_count > MOST_THREADS)
        return 2;
    file = open(arguments[1], O_WRONLY | O_CREAT | O_APPEND, 0600);
    pthread_barrier_init(&together, NULL, (unsigned)thread_count);
    for (int at = 0; at < thread_count; at++)
        pthread_create(&threads[at], NULL, measure, arguments[2 + at]);
    for (int at = 0; at < thread_count; at++)
        pthread_join(threads[at], NULL);
}
