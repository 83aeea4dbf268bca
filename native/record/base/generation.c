#include "record/base/generation.h"

#include <errno.h>
#include <pthread.h>

#include "support/system.h"

/* The lock is mostly held to write one block, which is over sooner than a sleeping thread wakes. */
enum { SPIN_NS = 50000 };

uint64_t pz_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_errno, holder_cancel_state;
static _Thread_local volatile bool is_locking;

bool pz_is_locking(void) { return is_locking; }

void pz_lock(void)
{
    int error = errno;
    is_locking = true;
    if (pthread_mutex_trylock(&lock)) {
        int64_t deadline_ns = pz_system_monotonic_ns() + SPIN_NS;
        while (pthread_mutex_trylock(&lock)) {
            if (pz_system_monotonic_ns() > deadline_ns) {
                pthread_mutex_lock(&lock);
                break;
            }
        }
    }
    holder_errno = error;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void pz_unlock(void)
{
    int error = holder_errno, cancel_state = holder_cancel_state;
    pthread_mutex_unlock(&lock);
    is_locking = false;
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = error;
}

void pz_bump_generation(uint64_t flags_to_set, uint64_t flags_to_clear)
{
    pz_release(&pz_generation,
               ((pz_generation + PZ_GENERATION_STEP) | flags_to_set) & ~flags_to_clear);
}
