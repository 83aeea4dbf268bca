/* What all stand-ins have in common, and the type of those for functions. */

#include "python/marks/stand_in.h"

pz_stand_in *pz_stand_in_new(PyTypeObject *type, pz_request *request, PyObject *target)
{
    pz_stand_in *stand_in = (pz_stand_in *)PyType_GenericAlloc(type, 0);
    if (stand_in) {
        stand_in->request = (pz_request *)Py_NewRef(request);
        stand_in->target = Py_NewRef(target);
    }
    return stand_in;
}

static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return PyObject_GetAttr(((pz_stand_in *)self)->target, name);
}

static int set_attribute(PyObject *self, PyObject *name, PyObject *value)
{
    return PyObject_SetAttr(((pz_stand_in *)self)->target, name, value);
}

static PyObject *repr(PyObject *self) { return PyObject_Repr(((pz_stand_in *)self)->target); }

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    pz_stand_in *stand_in = (pz_stand_in *)self;
    Py_VISIT(stand_in->request);
    Py_VISIT(stand_in->target);
    Py_VISIT(stand_in->iterator);
    return 0;
}

static void dealloc(PyObject *self)
{
    pz_stand_in *stand_in = (pz_stand_in *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(stand_in->iterator);
    Py_DECREF(stand_in->target);
    if (stand_in->closes_response)
        pz_request_end(stand_in->request, NULL);
    Py_DECREF(stand_in->request);
    PyObject_GC_Del(self);
}

PyTypeObject pz_stand_in_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.StandIn",
    .tp_basicsize = sizeof(pz_stand_in),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_getattro = get_attribute,
    .tp_setattro = set_attribute,
    .tp_repr = repr,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
};

static PyTypeObject function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.ServerFunction",
    .tp_base = &pz_stand_in_type,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(pz_stand_in, vectorcall),
    .tp_call = PyVectorcall_Call,
};

PyObject *pz_stand_in_for_function(pz_request *request, PyObject *function, vectorcallfunc call)
{
    pz_stand_in *stand_in = pz_stand_in_new(&function_type, request, function);
    if (stand_in)
        stand_in->vectorcall = call;
    return (PyObject *)stand_in;
}

bool pz_stand_ins_ready(void) { return PyType_Ready(&function_type) == 0; }
