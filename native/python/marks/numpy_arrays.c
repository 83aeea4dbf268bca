/* Finds the allocator of NumPy's default memory handler, without NumPy's headers.
 *
 * PyDataMem_SetHandler() would reach only one context, and the program could see the other handler.
 * Hooking the default one where it lies reaches every thread, and its cache of small arrays too.
 */

#include "python/marks/numpy_arrays.h"

#include "allocations/hooks.h"

/* The place of PyDataMem_DefaultHandler in NumPy's C API, which has had it since version 1.22. */
enum { DEFAULT_HANDLER_INDEX = 306 };

/* NumPy's PyDataMem_Handler. A later version of it may only add fields. */
struct handler {
    char name[127];
    uint8_t version;
    struct pz_allocator allocator;
};

static PyObject *count_numpy_arrays(PyObject *Py_UNUSED(module), PyObject *api_capsule)
{
    PyObject ***api = PyCapsule_GetPointer(api_capsule, NULL);
    if (!api)
        return NULL;
    struct handler *handler = PyCapsule_GetPointer(*api[DEFAULT_HANDLER_INDEX], "mem_handler");
    if (!handler)
        return NULL;
    pz_private_hooks_add_numpy(&handler->allocator);
    Py_RETURN_NONE;
}

static PyObject *has_counted_allocations(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(pz_private_hooks_were_used());
}

PyMethodDef pz_numpy_functions[] = {
    {"count_numpy_arrays", count_numpy_arrays, METH_O, NULL},
    {"has_counted_allocations", has_counted_allocations, METH_NOARGS, NULL},
    {0},
};
