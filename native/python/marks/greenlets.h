/* Takes a greenlet's open calls off the thread while another greenlet runs.
 *
 * A tracer sees each switch. If the program replaces that, a switch is only noticed at the next
 * probe, and the calls that were open have no active time and no counts.
 *
 * A greenlet that an asyncio task starts, as SQLAlchemy's do, works for that task. It shares the
 * state of the greenlet in which the event loop runs, so a switch between the two changes nothing.
 */
#ifndef PZ_GREENLETS_H
#define PZ_GREENLETS_H

#include "python/marks/task_state.h"

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_greenlets_ready(void);

/* Set while the thread's calls are being brought up to date. A finaliser, or the garbage
 * collector's own zone, can interrupt that, and must not start it again. */
extern PZ_HIDDEN _Thread_local bool pz_is_syncing;

/* Has the thread's switches traced, and follows any that may have been missed. Call it whenever the
 * context version has changed for no known reason. */
void pz_follow_greenlets(uint64_t version);

/* Where the sampler can find the running greenlet, if its switches are unseen, and otherwise 0. */
struct pz_task_place pz_untraced_greenlet_place(void);

/* trace_greenlets(True) has the calling thread traced before its first switch, and
 * trace_greenlets(False) ends that. Other threads see to both for themselves. */
PyObject *pz_py_trace_greenlets(PyObject *module, PyObject *is_wanted);

/* Makes a new state, which may have been linked, that of a greenlet. */
void pz_give_greenlet_state(PyObject *greenlet, pz_task_state *state);

#endif
