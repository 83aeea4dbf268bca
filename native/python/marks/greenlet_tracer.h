/* Hears of the calling thread's switches between greenlets, through greenlet.settrace(). The tracer
 * that was there before still hears of each, and has its place back once the recording is over.
 * None of these functions raises. */
#ifndef PZ_GREENLET_TRACER_H
#define PZ_GREENLET_TRACER_H

#include <Python.h>
#include <stdbool.h>

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_greenlet_tracer_ready(void);

/* Returns a new reference to the running greenlet, or NULL if their module is not loaded. */
PyObject *pz_running_greenlet(void);

enum pz_tracer { PZ_NO_GREENLETS, PZ_NO_TRACER, PZ_OUR_TRACER, PZ_OTHER_TRACER };
enum pz_tracer pz_greenlet_tracer(void);

/* It is called in `target`, just after the switch. A process has only one listener. */
typedef void pz_switch_listener(PyObject *origin, PyObject *target);

void pz_add_greenlet_tracer(pz_switch_listener *listener);

/* This does nothing if another tracer has taken the place of ours. */
void pz_remove_greenlet_tracer(void);

#endif
