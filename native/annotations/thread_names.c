/* Names the calling thread at once, and keeps the names of others. */
#include "annotations/thread_names.h"

#include <pthread.h>
#include <stdlib.h>

#include "annotations/lock.h"
#include "support/map.h"
#include "support/portability.h"

/* A thread that pushes no more ranges never takes its name. */
enum { MAX_WAITING = 4096 };

size_t pz_thread_names_given;

/* A copy of each name, by the thread's id. Guarded by the lock. */
static struct pz_map waiting;

static void name_this_thread(const char *name)
{
    pz_private_name_thread((struct pz_text){name, strlen(name)});
}

void pz_name_thread(uint32_t tid, const char *name)
{
    if (!name || !*name)
        return;
    /* Many programs pass pthread_self(), though NVTX asks for the kernel's id. */
    if (tid == (uint32_t)pz_gettid() || tid == (uint32_t)(uintptr_t)pthread_self()) {
        name_this_thread(name);
        return;
    }
    pz_lock_tables();
    free(pz_map_take(&waiting, tid));
    char *copy = waiting.count < MAX_WAITING ? strndup(name, PZ_MAX_THREAD_NAME_BYTES + 1) : NULL;
    if (copy && !pz_map_put(&waiting, tid, copy))
        free(copy);
    pz_store(&pz_thread_names_given, pz_thread_names_given + 1);
    pz_unlock_tables();
}

void pz_take_waiting_thread_name(void)
{
    char name[PZ_MAX_THREAD_NAME_BYTES + 2] = "";
    pz_lock_tables();
    char *copy = pz_map_take(&waiting, (uint32_t)pz_gettid());
    if (copy)
        strcpy(name, copy);
    free(copy);
    pz_unlock_tables();
    if (*name)
        name_this_thread(name);
}
