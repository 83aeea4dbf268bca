/* The type of hooks. */

#include "python/marks/hook.h"

#include <stddef.h>

#include "allocations/own.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/own_memory.h"

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *original = ((pz_hook *)self)->original;
    if (PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0)
        return Py_NewRef(original);
    return PyObject_GetAttr(original, name);
}

static PyObject *repr(PyObject *self) { return PyObject_Repr(((pz_hook *)self)->original); }

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((pz_hook *)self)->original);
    Py_VISIT(((pz_hook *)self)->data);
    return 0;
}

static void dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((pz_hook *)self)->original);
    Py_XDECREF(((pz_hook *)self)->data);
    PyObject_GC_Del(self);
}

static PyTypeObject hook_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Hook",
    .tp_basicsize = sizeof(pz_hook),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(pz_hook, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind,
    .tp_getattro = get_attribute,
    .tp_repr = repr,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
};

bool pz_hook_type_ready(void) { return PyType_Ready(&hook_type) == 0; }

PyObject *pz_hook_new(vectorcallfunc call, PyObject *original, PyObject *data)
{
    PZ_OWN_ALLOCATIONS;
    pz_hook *hook = PyObject_GC_New(pz_hook, &hook_type);
    if (hook) {
        hook->vectorcall = call;
        hook->original = Py_NewRef(original);
        hook->data = Py_XNewRef(data);
        PyObject_GC_Track(hook);
    }
    return (PyObject *)hook;
}

PyObject *pz_call_with_hooked_argument(PyObject *hook, PyObject *const *args, size_t count,
                                       PyObject *keys, vectorcallfunc call, PyObject *data)
{
    size_t positional = (size_t)PyVectorcall_NARGS(count);
    size_t bytes = (positional + (keys ? (size_t)PyTuple_GET_SIZE(keys) : 0)) * sizeof *args;
    PyObject *callable = pz_hook_new(call, args[1], data);
    PyObject **copy = callable ? pz_own_memory(bytes) : NULL;
    if (!copy) {
        Py_XDECREF(callable);
        pz_discard_error();
        return pz_call_original(hook, args, count, keys);
    }
    memcpy(copy, args, bytes);
    copy[1] = callable;
    PyObject *result = pz_call_original(hook, copy, positional, keys);
    PyMem_Free(copy);
    Py_DECREF(callable);
    return result;
}
