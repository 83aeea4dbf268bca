/* The scenes of stragglers.py that are in C. The arguments are a scene and a seed.
 *
 * Each makes calls of `step`, of which one in twenty is slow. Work is measured in CPU time. */
#define _GNU_SOURCE
#include <omp.h>
#include <perfzone.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { STEPS = 200, SLOW_EVERY = 20 };

static bool is_slow;
static double slow_ms;

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void compute(double ms)
{
    for (double end = cpu_ms() + ms; cpu_ms() < end;) {
    }
}

static void work(bool grows)
{
    PZ_ZONE("work");
    compute(is_slow && grows ? slow_ms : 1);
}

static void one_worker(void)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        work(true);
    } else {
        PZ_ZONE("own share");
        compute(1);
    }
}

static void team(int threads)
{
    int unlucky = rand() % threads;
#pragma omp parallel num_threads(threads)
    work(omp_get_thread_num() == unlucky);
}

static void any_worker(void) { team(4); }

static void many_workers(void) { team(12); }

static void regions(void)
{
    int unlucky = rand() % 3;
    for (int region = 0; region < 3; region++) {
#pragma omp parallel num_threads(2)
        work(region == unlucky && omp_get_thread_num());
        compute(0.2);
    }
}

static void iterations(void)
{
#pragma omp parallel num_threads(2)
    for (int left = is_slow && omp_get_thread_num() ? (int)slow_ms * 10 : 10; left--;) {
        PZ_ZONE("work");
        compute(0.1);
    }
}

static void *work_and_exit(void *unused)
{
    work(true);
    return unused;
}

static void joined(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_and_exit, NULL);
    compute(0.5);
    pthread_join(thread, NULL);
}

/* The call computes for longer by itself, and a thread that nobody waits for does so too. */
static void bystander(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_and_exit, NULL);
    pthread_detach(thread);
    compute(is_slow ? slow_ms + 3 : 2);
}

static atomic_int rivals;

static void *rival(void *unused)
{
    compute(slow_ms / 4);
    rivals--;
    return unused;
}

/* Threads with no zones take the CPUs from the whole team. */
static void preempted(void)
{
    for (int left = is_slow ? 8 : 0; left--;) {
        pthread_t thread;
        rivals++;
        pthread_create(&thread, NULL, rival, NULL);
        pthread_detach(thread);
    }
#pragma omp parallel num_threads(2)
    {
        PZ_ZONE("work");
        for (int piece = 0; piece < 10; piece++) {
            compute(0.1);
            if (rivals && omp_get_thread_num())
                sched_yield();
        }
    }
}

static const struct {
    const char *name;
    void (*step)(void);
} scenes[] = {
    {"one_worker", one_worker}, {"any_worker", any_worker}, {"many_workers", many_workers},
    {"regions", regions},       {"iterations", iterations}, {"joined", joined},
    {"bystander", bystander},   {"preempted", preempted},
};

int main(int count, char **arguments)
{
    for (size_t at = 0; count == 3 && at < sizeof scenes / sizeof *scenes; at++) {
        if (strcmp(arguments[1], scenes[at].name))
            continue;
        srand((unsigned)atoi(arguments[2]));
        int phase = 5 + rand() % 10;
        for (int step = 0; step < STEPS; step++) {
            is_slow = step % SLOW_EVERY == phase;
            slow_ms = 35 + rand() % 10;
            PZ_ZONE("step");
            scenes[at].step();
        }
        return 0;
    }
    fputs("the arguments are a scene and a seed\n", stderr);
    return 2;
}
