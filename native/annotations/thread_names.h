/* The names that NVTX gives threads. Only a thread can name itself in the recording, so a name that
 * another gives it waits here for its next pushed range. */
#ifndef PZ_ANNOTATIONS_THREAD_NAMES_H
#define PZ_ANNOTATIONS_THREAD_NAMES_H

#include "record/private.h"

void pz_name_thread(uint32_t tid, const char *name);

/* How many names have ever had to wait. */
extern PZ_HIDDEN size_t pz_thread_names_given;

void pz_take_waiting_thread_name(void);

/* `seen` is the calling thread's copy of that number. */
PZ_INLINE void pz_take_thread_name(size_t *seen)
{
    size_t given = pz_load(&pz_thread_names_given);
    if (pz_unlikely(given != *seen)) {
        *seen = given;
        pz_take_waiting_thread_name();
    }
}

#endif
