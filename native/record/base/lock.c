/* The recorder's lock: a mutex on which a thread spins briefly before it sleeps. */
#include "record/base/lock.h"

#include <errno.h>
#include <pthread.h>

#include "allocations/tally.h"
#include "support/system.h"

/* The lock is mostly held to write one block, which takes less time than waking a thread. */
enum { SPIN_NS = 50000 };

enum { STUCK_NS = 1000000000 };

enum { CACHE_LINE_BYTES = 64 };

/* The fields after the mutex belong to whichever thread holds it. This has a cache line to itself,
 * so that spinning does not slow the probes of other threads, which read the variables nearby. */
static struct {
    _Alignas(CACHE_LINE_BYTES) pthread_mutex_t mutex;
    int saved_errno;
    int saved_cancel_state;
    bool was_tally_paused;
} lock = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local volatile bool is_locking;

bool pz_is_locking(void) { return is_locking; }

static void wait_for_mutex(void)
{
    int64_t deadline_ns = pz_system_monotonic_ns() + SPIN_NS;
    while (pthread_mutex_trylock(&lock.mutex)) {
        if (pz_system_monotonic_ns() > deadline_ns) {
            pthread_mutex_lock(&lock.mutex);
            return;
        }
    }
}

/* Runs just after the mutex has been taken. */
static void enter(int saved_errno)
{
    lock.saved_errno = saved_errno;
    /* What the recorder allocates is not the program's. */
    lock.was_tally_paused = pz_tally_pause();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &lock.saved_cancel_state);
}

void pz_lock(void)
{
    int saved_errno = errno;
    is_locking = true;
    if (pthread_mutex_trylock(&lock.mutex))
        wait_for_mutex();
    enter(saved_errno);
}

bool pz_lock_unless_stuck(void)
{
    int saved_errno = errno;
    int64_t deadline_ns = pz_system_wall_ns() + STUCK_NS;
    struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    is_locking = true;
    if (pthread_mutex_timedlock(&lock.mutex, &deadline)) {
        is_locking = false;
        return false;
    }
    enter(saved_errno);
    return true;
}

void pz_unlock(void)
{
    int saved_errno = lock.saved_errno;
    int cancel_state = lock.saved_cancel_state;
    pz_tally_resume(lock.was_tally_paused);
    pthread_mutex_unlock(&lock.mutex);
    is_locking = false;
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = saved_errno;
}
