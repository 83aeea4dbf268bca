/* The Marker type, which only holds its fields. */

#include "python/marks/marker.h"

#include <structmember.h>

static int get_empty_buffer(PyObject *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, self, "", 0, true, flags);
}

PyBufferProcs pz_empty_buffer = {.bf_getbuffer = get_empty_buffer};

static void dealloc(PyObject *self)
{
    pz_marker *marker = (pz_marker *)self;
    Py_DECREF(marker->zone);
    Py_XDECREF(marker->inner);
    Py_DECREF(marker->original);
    PyObject_Free(self);
}

static PyObject *repr(PyObject *self)
{
    return PyObject_Repr((PyObject *)((pz_marker *)self)->zone);
}

static PyMemberDef members[] = {
    {"zone", T_OBJECT, offsetof(pz_marker, zone), READONLY, NULL},
    {"inner", T_OBJECT, offsetof(pz_marker, inner), READONLY, NULL},
    {"original", T_OBJECT, offsetof(pz_marker, original), READONLY, NULL},
    {"origin", T_INT, offsetof(pz_marker, origin), READONLY, NULL},
    {"code_id", T_PYSSIZET, offsetof(pz_marker, code_id), 0, NULL},
    {0},
};

PyTypeObject pz_marker_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Marker",
    .tp_basicsize = sizeof(pz_marker),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_as_buffer = &pz_empty_buffer,
    .tp_dealloc = dealloc,
    .tp_repr = repr,
    .tp_members = members,
};
