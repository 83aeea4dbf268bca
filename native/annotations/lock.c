/* A mutex that a fork leaves free. */
#include "annotations/lock.h"

#include <pthread.h>

#include "allocations/tally.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool was_tally_paused;

void pz_lock_tables(void)
{
    pthread_mutex_lock(&mutex);
    was_tally_paused = pz_tally_pause();
}

void pz_unlock_tables(void)
{
    pz_tally_resume(was_tally_paused);
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(pz_lock_tables, pz_unlock_tables, pz_unlock_tables);
}
