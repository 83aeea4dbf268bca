/* The Proxy type. */

#include "python/marks/proxy.h"

#include <structmember.h>

#include "python/marks/function.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *target;
    PyObject *callee;
    PyObject *marker; /* or None */
    PyObject *dict;
    PyObject *weak_references;
} proxy_object;

static PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    const proxy_object *proxy = (proxy_object *)self;
    if (proxy->marker == Py_None)
        return PyObject_Vectorcall(proxy->callee, args, count, keys);
    pz_marker *marker = (pz_marker *)proxy->marker;
    PyThreadState *state = pz_thread_state();
    uint64_t key = (uintptr_t)__builtin_frame_address(0) | PZ_KEY_PAIRED;
    pz_function_begin(marker, key, state);
    PyObject *result = PyObject_Vectorcall(proxy->callee, args, count, keys);
    if (result)
        pz_function_end(marker, key, result, state);
    else
        pz_function_fail(marker, key, PyErr_Occurred());
    return result;
}

static PyObject *new_proxy(PyObject *target, PyObject *callee, PyObject *marker)
{
    proxy_object *proxy = (proxy_object *)PyType_GenericAlloc(&pz_proxy_type, 0);
    if (proxy) {
        proxy->vectorcall = call;
        proxy->target = Py_NewRef(target);
        proxy->callee = Py_NewRef(callee);
        proxy->marker = Py_NewRef(marker);
    }
    return (PyObject *)proxy;
}

PyObject *pz_py_proxy(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *target, *callee, *marker;
    if (!PyArg_ParseTuple(args, "OOO", &target, &callee, &marker))
        return NULL;
    if (marker != Py_None && !Py_IS_TYPE(marker, &pz_marker_type))
        return PyErr_Format(PyExc_TypeError, "expected a marker or None");
    return new_proxy(target, callee, marker);
}

/* Gives what the target would as an attribute of a class, with the zone around it. */
static PyObject *bind(PyObject *self, PyObject *instance, PyObject *owner)
{
    const proxy_object *proxy = (proxy_object *)self;
    descrgetfunc bind_target = Py_TYPE(proxy->target)->tp_descr_get;
    if (!bind_target)
        return Py_NewRef(self);
    PyObject *bound = bind_target(proxy->target, instance, owner);
    if (!bound)
        return NULL;
    if (bound == proxy->target)
        Py_SETREF(bound, Py_NewRef(self));
    else if (PyMethod_Check(bound) && PyMethod_GET_FUNCTION(bound) == proxy->target)
        Py_SETREF(bound, PyMethod_New(self, PyMethod_GET_SELF(bound)));
    else if (PyCallable_Check(bound))
        Py_SETREF(bound, new_proxy(bound, bound, proxy->marker));
    return bound;
}

static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return PyObject_GetAttr(((proxy_object *)self)->target, name);
}

static PyObject *repr(PyObject *self) { return PyObject_Repr(((proxy_object *)self)->target); }

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    const proxy_object *proxy = (proxy_object *)self;
    Py_VISIT(proxy->target);
    Py_VISIT(proxy->callee);
    Py_VISIT(proxy->dict);
    return 0;
}

static void dealloc(PyObject *self)
{
    proxy_object *proxy = (proxy_object *)self;
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(self);
    Py_DECREF(proxy->target);
    Py_DECREF(proxy->callee);
    Py_DECREF(proxy->marker);
    Py_XDECREF(proxy->dict);
    PyObject_GC_Del(self);
}

static PyMemberDef members[] = {
    {"_pz_target", T_OBJECT, offsetof(proxy_object, target), READONLY, NULL},
    {"_pz_callee", T_OBJECT, offsetof(proxy_object, callee), READONLY, NULL},
    {"_pz_marker", T_OBJECT, offsetof(proxy_object, marker), READONLY, NULL},
    {0},
};

static PyGetSetDef accessors[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {0},
};

PyTypeObject pz_proxy_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Proxy",
    .tp_basicsize = sizeof(proxy_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(proxy_object, vectorcall),
    .tp_dictoffset = offsetof(proxy_object, dict),
    .tp_weaklistoffset = offsetof(proxy_object, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind,
    .tp_getattro = get_attribute,
    .tp_setattro = PyObject_GenericSetAttr,
    .tp_repr = repr,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
    .tp_members = members,
    .tp_getset = accessors,
};
