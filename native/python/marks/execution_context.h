/* Keeps the recorder's stack of open calls in line with the code that is running, when one thread
 * switches between several execution contexts: tasks, coroutines or greenlets.
 *
 * The steps of asyncio tasks and of jobs are seen as they happen (task_hooks.h), and so are
 * switches between greenlets (greenlets.h) and the steps of marked generators and coroutines
 * (steps.h). Any other switch is noticed at the next probe (a zone's entry or exit), because
 * pz_context_version() has changed. The open calls of the context that was running are then
 * suspended, as having stopped at some unknown time, and those of the one that is now running are
 * resumed. This is called syncing.
 */
#ifndef PZ_EXECUTION_CONTEXT_H
#define PZ_EXECUTION_CONTEXT_H

#include "python/marks/task_table.h"

/* Brings the thread's open calls up to date, and returns the context version to give the recorder.
 * It keeps any exception that is set. */
uint64_t pz_sync_context(PyThreadState *state);

PZ_INLINE void pz_ensure_context_synced(PyThreadState *state)
{
    if (!pz_private_has_context(pz_context_version(state)))
        pz_sync_context(state);
}

/* These two go around code whose switches are tracked in some other way. If the context was
 * unchanged before that code, accepting the version after it keeps the next sync from taking the
 * new version for an unseen switch. */
bool pz_context_is_unchanged(const PyThreadState *state);
void pz_accept_context_version(const PyThreadState *state);

/* Where the sampler can find the task that was running at the last sync. */
struct pz_task_place pz_running_task_place(void);

#endif
