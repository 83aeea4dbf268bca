/* Calls pz_save_frames, and lets the other threads run meanwhile. */

#include "python/marks/saving.h"

#include <perfzone.h>

#include "python/marks/gpu.h"

PyObject *pz_py_save_frames(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *directory;
    unsigned long long last;
    if (!PyArg_ParseTuple(args, "yK", &directory, &last))
        return NULL;
    if (!pz_collect_gpu_zones())
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    pz_saved saved = pz_save_frames(directory, last);
    PyEval_RestoreThread(state);
    return Py_BuildValue("iN", saved.error, PyUnicode_DecodeFSDefault(saved.problem));
}
