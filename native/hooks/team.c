/* Finds the program's OpenMP run time with dlsym, so that the library need not link one. */
#include "hooks/team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#include "support/compiler.h"

/* Only the thread that holds the regions' lock changes this. Others read `get_thread_num`, which is
 * set last, once the rest have been found. */
static struct {
    /* This is GOMP_parallel. LLVM's and Intel's run times have GCC's entry point too. */
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*get_max_threads)(void);
    int (*in_parallel)(void);
    int (*get_thread_num)(void);

    unsigned regions; /* begun so far */
    bool is_watching_forks;
    /* GCC's run time waits for ever, in a forked child, for the threads that did not come along. */
    bool has_lost_threads;
} omp;

static void note_fork(void) { omp.has_lost_threads = true; }

static void look_in(void *library)
{
    void *get_thread_num = dlsym(library, "omp_get_thread_num");
    if (!get_thread_num)
        return;
    *(void **)&omp.parallel = dlsym(library, "GOMP_parallel");
    *(void **)&omp.get_max_threads = dlsym(library, "omp_get_max_threads");
    *(void **)&omp.in_parallel = dlsym(library, "omp_in_parallel");
    if (omp.parallel && omp.get_max_threads && omp.in_parallel)
        pz_release((void **)&omp.get_thread_num, get_thread_num);
}

/* A library that Python loaded keeps its run time's symbols to itself, so each name is tried too.
 */
static void look_for_run_time(void)
{
    static const char *const names[] = {"libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so"};
    /* A static program has no symbols to find, and there RTLD_NOLOAD crashes glibc 2.28. */
    bool is_static = !dlsym(RTLD_DEFAULT, "dlsym");
    if (is_static)
        return;
    look_in(RTLD_DEFAULT);
    for (size_t at = 0; !omp.get_thread_num && at < pz_length(names); at++) {
        void *library = dlopen(names[at], RTLD_LAZY | RTLD_NOLOAD);
        if (library)
            look_in(library);
    }
}

size_t pz_team_size(void)
{
    /* Looking is slow, so it backs off exponentially: after 0, 1, 2, 4, 8... regions. */
    bool is_time_to_look = (omp.regions & (omp.regions - 1)) == 0;
    if (!omp.get_thread_num && is_time_to_look)
        look_for_run_time();
    omp.regions++;
    return omp.get_thread_num ? (size_t)pz_min(omp.get_max_threads(), PZ_MOST_TEAM_THREADS) : 1;
}

size_t pz_team_member(void)
{
    int (*member)(void) = pz_acquire(&omp.get_thread_num);
    return member ? (size_t)member() % PZ_MOST_TEAM_THREADS : 0;
}

void pz_team_run(void (*function)(void *), void *argument)
{
    if (!omp.get_thread_num || omp.in_parallel() || omp.has_lost_threads) {
        function(argument);
        return;
    }
    if (!omp.is_watching_forks)
        omp.is_watching_forks = pthread_atfork(NULL, NULL, note_fork) == 0;
    omp.parallel(function, argument, (unsigned)pz_min(omp.get_max_threads(), PZ_MOST_TEAM_THREADS),
                 0);
}
