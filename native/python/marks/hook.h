/* A hook is a callable that stands in for another and adds no Python frame. It binds as a method
 * does, and has the attributes and the repr of its original, which is also its __wrapped__. */
#ifndef PZ_HOOK_H
#define PZ_HOOK_H

#include <Python.h>
#include <stdbool.h>

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *original;
    PyObject *data; /* a reference to whatever else the vectorcall needs, or NULL */
} pz_hook;

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_hook_type_ready(void);

/* Returns NULL with an exception. */
PyObject *pz_hook_new(vectorcallfunc call, PyObject *original, PyObject *data);

static inline PyObject *pz_call_original(PyObject *hook, PyObject *const *args, size_t count,
                                         PyObject *keys)
{
    return PyObject_Vectorcall(((pz_hook *)hook)->original, args, count, keys);
}

/* For a method whose first argument after `self` is a callable: calls the original with a new hook
 * in place of that callable. Without memory for it, the arguments are left as they are. */
PyObject *pz_call_with_hooked_argument(PyObject *hook, PyObject *const *args, size_t count,
                                       PyObject *keys, vectorcallfunc call, PyObject *data);

#endif
