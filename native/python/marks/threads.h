/* Gives the recorder the names of Python's threads. */
#ifndef PZ_MARKS_THREADS_H
#define PZ_MARKS_THREADS_H

#include <Python.h>
#include <stdbool.h>

/* Gives the thread the name that Python has for it, or else the kernel's. It never raises. */
void pz_name_this_thread(void);

/* pz.set_thread_name(name) */
PyObject *pz_py_set_thread_name(PyObject *module, PyObject *name);

#endif
