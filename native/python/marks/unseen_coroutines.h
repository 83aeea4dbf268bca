/* Keeps apart the open calls of coroutines that are in no asyncio task, as Trio's are and those
 * that are driven by hand. Nothing sees them switch, so a probe has to find which is running. Each
 * goes by the address of its outermost coroutine's frame. */
#ifndef PZ_UNSEEN_COROUTINES_H
#define PZ_UNSEEN_COROUTINES_H

#include "python/marks/task_table.h"

/* The coroutine whose calls are on the thread, or 0. */
uintptr_t pz_entered_coroutine(void);

/* Where the sampler can find that one. It is all zero unless stacks are sampled. */
struct pz_task_place pz_coroutine_place(void);

/* Puts the coroutine's calls back on the thread, inside those of the code that drives it. */
void pz_enter_coroutine(uintptr_t coroutine);

/* Suspends the calls of any coroutine that was entered, as having stopped at some unknown time. */
void pz_leave_coroutine(void);

#endif
