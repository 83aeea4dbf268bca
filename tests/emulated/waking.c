/* Calls that sleep, in the circumstances that its argument names. It prints each call's zone and
 * the run delay that it has read for itself. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <perfzone.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <time.h>
#include <unistd.h>

static const char path[] = "/proc/thread-self/schedstat";
static int schedstat;

static long run_delay_ns(void)
{
    char text[72] = "";
    return pread(schedstat, text, sizeof text - 1, 0) > 0 ? atol(strchr(text, ' ')) : -1;
}

static long cpu_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void compute(long us)
{
    for (long until_us = cpu_us() + us; cpu_us() < until_us;)
        continue;
}

static void call(const char *zone, long compute_us, int naps)
{
    pz_call call = pz_begin(zone);
    long before_ns = run_delay_ns();
    compute(compute_us);
    for (int nap = 0; nap < naps; nap++)
        usleep(1000);
    long delay_ns = run_delay_ns() - before_ns;
    pz_end(call);
    printf("%s %ld\n", zone, delay_ns);
}

/* A child uses up the group's quota, so that the caller's wake-ups fall in throttled time. */
static void throttled(void)
{
    pid_t parent = getpid();
    if (!fork()) {
        while (getppid() == parent)
            continue;
        _exit(0);
    }
    for (int round = 0; round < 3; round++) {
        call("sleeps", 0, 20);
        call("computes", 10000, 0);
    }
}

/* A child wakes the caller again and again, and each time keeps the CPU for a moment longer. */
static void woken_quickly(void)
{
    int ends[2];
    char byte = 0;
    if (pipe(ends))
        exit(1);
    if (!fork()) {
        for (int round = 0; round < 200 && write(ends[1], &byte, 1) == 1; round++) {
            compute(30);
            usleep(1000);
        }
        _exit(0);
    }
    close(ends[1]);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    pz_call call = pz_begin("sleeps");
    long before_ns = run_delay_ns();
    while (read(ends[0], &byte, 1) == 1)
        continue;
    long delay_ns = run_delay_ns() - before_ns;
    pz_end(call);
    printf("sleeps %ld\n", delay_ns);
}

int main(int count, char **arguments)
{
    const char *how = count > 1 ? arguments[1] : "";
    schedstat = open(path, O_RDONLY);
    if (!strcmp(how, "zeros") && mount("zeros", path, NULL, MS_BIND, NULL))
        return 1;
    call("first", 0, 0);
    if (!strcmp(how, "jailed") && (chroot("/tmp") || setuid(65534)))
        return 1;
    if (!strcmp(how, "quick"))
        woken_quickly();
    else
        throttled();
}
