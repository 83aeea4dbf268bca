/* `_replay.survey`, `_replay.label` and `_replay.stream`, which src/perfzone/_replay.pyi describes.
 */
#ifndef PZ_PY_SLICES_H
#define PZ_PY_SLICES_H

#include <Python.h>

PyObject *pz_py_survey(PyObject *module, PyObject *args);
PyObject *pz_py_label(PyObject *module, PyObject *args);
PyObject *pz_py_stream(PyObject *module, PyObject *args);

#endif
