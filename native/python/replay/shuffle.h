/* The byte shuffle, which puts the first byte of every word first, then every second byte, and so
 * on. Records that are alike then give long runs, and compress far better. */
#ifndef PZ_SHUFFLE_H
#define PZ_SHUFFLE_H

#include <Python.h>

PyObject *pz_py_shuffle(PyObject *module, PyObject *words);
PyObject *pz_py_unshuffle(PyObject *module, PyObject *shuffled);

#endif
