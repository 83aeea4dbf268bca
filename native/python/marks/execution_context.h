/* Keeps the recorder's stack that of the code which is running, when one thread takes turns between
 * several tasks, coroutines or greenlets: its strands.
 *
 * The standard event loop's steps are seen as they happen (tasks.h), and so are those of decorated
 * generators and coroutines (steps.h). Any other switch is noticed at the next edge, because the
 * interpreter's context has changed. The calls of the strand that was running are then put aside as
 * having stopped at some unknown time, and those of the one that is now running are taken up.
 */
#ifndef PZ_STRANDS_H
#define PZ_STRANDS_H

#include "python/marks/interpreter.h"

/* Brings the thread up to date, and returns the context to give the recorder. It keeps any
 * exception that is set. */
uint64_t pz_settle(PyThreadState *state);

PZ_INLINE void pz_ensure_settled(PyThreadState *state)
{
    if (!pz_private_has_context(pz_context(state)))
        pz_settle(state);
}

/* Brackets a stretch whose changes of context are accounted for. */
bool pz_strands_are_current(const PyThreadState *state);
void pz_strands_stay_current(const PyThreadState *state);

/* The task that the thread's calls belong to outside the standard event loop's steps. */
const struct pz_task *pz_strands_task(void);

#endif
