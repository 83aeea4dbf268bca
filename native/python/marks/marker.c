/* The Marker type, which only holds its fields, and finding one through the public API. */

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
    {"is_inline", T_BOOL, offsetof(pz_marker, is_inline), 0, NULL},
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

#if PZ_PUBLIC_API_ONLY

/* markers.py fills this, and keeps every marker that has been in it alive. */
static PyObject *placed;

bool pz_add_placed_markers(PyObject *module)
{
    if (!placed)
        placed = PyDict_New();
    return PyModule_AddObjectRef(module, "PLACED", placed) == 0;
}

static pz_marker *marker_among_constants(const PyCodeObject *code)
{
    PyObject *constants = pz_code_constants(code);
    Py_ssize_t count = constants && PyTuple_Check(constants) ? PyTuple_GET_SIZE(constants) : 0;
    pz_marker *found = NULL;
    for (Py_ssize_t at = count - 1; at >= 0 && !found; at--)
        if (Py_IS_TYPE(PyTuple_GET_ITEM(constants, at), &pz_marker_type))
            found = (pz_marker *)PyTuple_GET_ITEM(constants, at);
    Py_XDECREF(constants);
    return found;
}

pz_marker *pz_find_marker(const PyCodeObject *code)
{
    pz_marker *marker = marker_among_constants(code);
    if (marker || !PyDict_Size(placed))
        return marker;
    PyObject *place = pz_code_place(code);
    PyObject *found = place ? PyDict_GetItem(placed, place) : NULL;
    Py_XDECREF(place);
    return found && Py_IS_TYPE(found, &pz_marker_type) ? (pz_marker *)found : NULL;
}

#endif
