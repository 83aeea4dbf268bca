/* Work with known answers, for every compiler and C library. The argument chooses a part. */

#include <hooks_c.h>
#include <perfzone.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGES = 100, THREADS = 4, CALLS = 20000, MS = 1000000, SMALL_STACK_BYTES = 16384 };

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void touch(volatile char *pages)
{
    for (long page = 0; page < PAGES; page++)
        pages[page * sysconf(_SC_PAGESIZE)] = 1;
}

static char *fresh_pages(void)
{
    size_t bytes = PAGES * (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    return pages;
}

static int64_t thread_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* The first round takes the faults of the program's own code and data. */
static void counts(void)
{
    for (int round = 0; round < 2; round++) {
        char *pages = fresh_pages();
        pz_call call = pz_begin("fresh");
        touch(pages);
        pz_end(call);

        call = pz_begin("again");
        touch(pages);
        pz_end(call);

        int64_t cpu_before_ns = thread_cpu_ns();
        int64_t before_ns = pz_now_ns();
        call = pz_begin("sleep");
        usleep(20000);
        pz_end(call);
        int64_t after_ns = pz_now_ns();
        int64_t cpu_after_ns = thread_cpu_ns();

        call = pz_begin("spin");
        int64_t until_ns = thread_cpu_ns() + 20 * MS;
        while (thread_cpu_ns() < until_ns)
            continue;
        pz_end(call);

        PZ_ZONE("tags");
        pz_tag_int("around_sleep_ns", after_ns - before_ns);
        pz_tag_int("cpu_around_sleep_ns", cpu_after_ns - cpu_before_ns);
        pz_tag_float("half", 0.5);
        pz_tag_text("word", "naïve");
    }
}

static void *make_calls(void *name)
{
    pz_set_thread_name(name);
    PZ_ZONE("thread");
    for (int call = 0; call < CALLS; call++) {
        PZ_ZONE("call");
        pz_count("sum", call);
    }
    return NULL;
}

static void threads(void)
{
    static char names[THREADS][2] = {"a", "b", "c", "d"};
    pthread_t started[THREADS];
    for (int at = 0; at < THREADS; at++)
        require(!pthread_create(&started[at], NULL, make_calls, names[at]));
    for (int at = 0; at < THREADS; at++)
        require(!pthread_join(started[at], NULL));
}

static void fork_and_wait(void (*child)(void))
{
    pid_t pid = fork();
    if (!pid) {
        child();
        exit(0);
    }
    require(waitpid(pid, NULL, 0) == pid);
}

static void be_killed(void)
{
    pz_end(pz_begin("before the kill"));
    raise(SIGKILL);
}

static void *fork_from_thread(void *unused)
{
    PZ_ZONE("forking");
    fork_and_wait(threads);
    fork_and_wait(be_killed);
    return unused;
}

static void run_on_thread(void *(*work)(void *), const pthread_attr_t *attributes)
{
    pthread_t thread;
    require(!pthread_create(&thread, attributes, work, NULL) && !pthread_join(thread, NULL));
}

/* The process's first zone opens the file, and the later ones fill blocks. */
static void *use_small_stack(void *unused)
{
    make_calls("small");
    pz_frame();
    pz_frame();
    free(pz_read_frames(PZ_CPU_ZONES, 0));
    return unused;
}

static void small_stack(void)
{
    pthread_attr_t attributes;
    long least_bytes = sysconf(_SC_THREAD_STACK_MIN);
    pthread_attr_init(&attributes);
    require(!pthread_attr_setstacksize(
        &attributes, least_bytes > SMALL_STACK_BYTES ? least_bytes : SMALL_STACK_BYTES));
    run_on_thread(use_small_stack, &attributes);
}

/* These calls need the most stack, and musl gives a thread 128 KiB where glibc gives 8 MiB. */
static void *use_the_rest(void *unused)
{
    require(!pz_start_recording("rec", "page-faults"));
    pz_counter_group *group = pz_counter_group_open("page-faults");
    for (int round = 0; round < 2; round++) {
        char *pages = fresh_pages();
        hooks_set_attr_f64("share", 0.25);
        hooks_region_begin("region");
        pz_counter_group_start(group);
        touch(pages);
        pz_counter_group_stop(group);
        hooks_region_end();
    }
    printf("%lld\n", (long long)pz_counter_group_read(group, 0).value);
    pz_counter_group_close(group);
    pz_stop_recording();
    return unused;
}

int main(int count, char **arguments)
{
    require(count == 2);
    const char *part = arguments[1];
    if (!strcmp(part, "counts"))
        counts();
    else if (!strcmp(part, "threads"))
        threads();
    else if (!strcmp(part, "fork"))
        run_on_thread(fork_from_thread, NULL);
    else if (!strcmp(part, "small-stack"))
        small_stack();
    else if (!strcmp(part, "the-rest"))
        run_on_thread(use_the_rest, NULL);
    else
        abort();
}
