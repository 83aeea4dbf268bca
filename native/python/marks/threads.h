/* Gives the recorder the names of Python's threads. */
#ifndef PZ_MARKS_THREADS_H
#define PZ_MARKS_THREADS_H

#include <Python.h>
#include <stdbool.h>

/* The recorder's hook for a thread's first zone. */
void pz_name_this_thread(bool named);

PyObject *pz_py_set_thread_name(PyObject *module, PyObject *name);

#endif
