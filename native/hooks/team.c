#include "hooks/team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#include "support/compiler.h"

/* LLVM's and Intel's run times have GCC's entry point too. */
static struct {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*get_max_threads)(void), (*in_parallel)(void), (*get_thread_num)(void);
} omp;

/* GCC's run time waits for ever, in a forked child, for the threads that did not come along. */
static bool has_lost_threads;

static void note_fork(void) { has_lost_threads = true; }

static void look_in(void *library)
{
    void *member = dlsym(library, "omp_get_thread_num");
    if (member && (*(void **)&omp.parallel = dlsym(library, "GOMP_parallel")) &&
        (*(void **)&omp.get_max_threads = dlsym(library, "omp_get_max_threads")) &&
        (*(void **)&omp.in_parallel = dlsym(library, "omp_in_parallel")))
        pz_release((void **)&omp.get_thread_num, member);
}

/* A library that Python loaded keeps its run time's symbols to itself. */
size_t pz_team_size(void)
{
    static const char *const names[] = {"libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so"};
    static unsigned tries;
    if (!omp.get_thread_num && !(tries & (tries - 1))) { /* looking is slow, so ever less often */
        look_in(RTLD_DEFAULT);
        for (size_t at = 0; !omp.get_thread_num && at < pz_length(names); at++) {
            void *library = dlopen(names[at], RTLD_LAZY | RTLD_NOLOAD);
            if (library)
                look_in(library);
        }
    }
    tries++;
    return omp.get_thread_num ? (size_t)pz_min(omp.get_max_threads(), PZ_MOST_TEAM_THREADS) : 1;
}

size_t pz_team_member(void)
{
    int (*member)(void) = pz_acquire(&omp.get_thread_num);
    return member ? (size_t)member() % PZ_MOST_TEAM_THREADS : 0;
}

void pz_team_run(void (*function)(void *), void *argument)
{
    static bool is_watching;
    if (!omp.get_thread_num || omp.in_parallel() || has_lost_threads) {
        function(argument);
        return;
    }
    is_watching = is_watching || !pthread_atfork(NULL, NULL, note_fork);
    omp.parallel(function, argument, (unsigned)pz_min(omp.get_max_threads(), PZ_MOST_TEAM_THREADS),
                 0);
}
