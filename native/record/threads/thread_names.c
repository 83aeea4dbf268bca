/* Keeps copies of the threads' names. */
#include "record/threads/thread_names.h"

#include "record/base/lock.h"
#include "replay/frames.h"

struct name {
    size_t size;
    char bytes[PZ_MAX_THREAD_NAME_BYTES];
};

/* A struct name for each thread of the present recording, by number. Guarded by the lock. */
static struct pz_vector names;

void pz_thread_names_remember(const struct pz_thread *thread)
{
    const struct pz_thread_identity *identity = &thread->identity;
    if (identity->index == names.count && names.count < PZ_FRAME_THREADS)
        pz_vector_extend(&names, sizeof(struct name), 1);
    if (identity->index < names.count) {
        struct name *name = &pz_vector_at(&names, struct name, identity->index);
        name->size = identity->name_size;
        memcpy(name->bytes, identity->name, name->size);
    }
}

void pz_thread_names_clear(void) { names.count = 0; }

int pz_private_thread_name(uint64_t thread, char name[PZ_MAX_THREAD_NAME_BYTES])
{
    int size = -1;
    pz_lock();
    if (thread < names.count) {
        const struct name *known = &pz_vector_at(&names, struct name, thread);
        memcpy(name, known->bytes, known->size);
        size = (int)known->size;
    }
    pz_unlock();
    return size;
}
