/* The process's one recording: starting it, stopping it, and carrying it over a fork. */
#ifndef PZ_RECORD_ATTACH_H
#define PZ_RECORD_ATTACH_H

#include "record/base/thread.h"

/* Brings the calling thread up to the present generation. NULL if nothing is being recorded. */
struct pz_thread *pz_attach_thread(void);

/* Whether the time to skip at the start is over. */
bool pz_recording_is_warm(void);

/* Decides whether the thread's edges may take the fast path in its generation. */
void pz_update_fast_path(struct pz_thread *thread);

#endif
