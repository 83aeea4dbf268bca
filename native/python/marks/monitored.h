/* From Python 3.12, sys.monitoring reports the calls and steps of code that has a marker. */
#ifndef PZ_MONITORED_H
#define PZ_MONITORED_H

#include <Python.h>
#include <stdbool.h>

/* Adds these to the module, from 3.12, and returns false with an exception:
 *
 * CALLBACKS has the callback for each event, by the event's name in sys.monitoring.events.
 *
 * before_code(callback) has callback(code, marker) called as any code object is made that has a
 * marker anywhere among its constants, so that a copy of a zone's code stays a zone. It returns
 * whether that could be arranged. */
bool pz_add_monitors(PyObject *module);

#endif
