/* A marker is the constant that makes a function a zone. perfzone/instrument/markers.py adds it to
 * the function's code, so that it goes wherever a copy of that code does. Either the code has
 * instructions of its own that report its calls (inline_marks.h), or sys.monitoring reports them
 * (monitored.h). */
#ifndef PZ_MARKER_H
#define PZ_MARKER_H

#include "python/marks/interpreter.h"

typedef struct pz_marker {
    PyObject_HEAD
    struct pz_zone_object *zone;
    struct pz_marker *inner;       /* the function's next zone, which is inside this one, or NULL */
    PyObject *original;            /* the code without any marker, or None in a proxy */
    Py_ssize_t code_id;            /* the id() of the marked copy of that code, or 0 */
    int origin;                    /* of enum pz_origin */
    bool is_inline;                /* The code has instructions that report its calls. */
    uint64_t warned_in_generation; /* of the recorder, that a result's work was still to come */
} pz_marker;

/* What asked for a zone. markers.py has the same numbers. */
enum pz_origin { PZ_BY_DECORATOR, PZ_BY_NAME, PZ_BY_WILDCARD, PZ_BY_AUTO };

extern PyTypeObject pz_marker_type;

/* `marshal` writes any object that has a buffer as bytes. With this one, a constant of ours comes
 * back as b"", and leaves the code valid but unmarked. */
extern PyBufferProcs pz_empty_buffer;

#if PZ_PUBLIC_API_ONLY

/* The public API cannot add a constant to code that is about to run. So --zone and --auto leave the
 * code as it is, and put its marker in the module's dict PLACED, under pz_code_place(). This adds
 * that dict, and returns false with an exception. */
bool pz_add_placed_markers(PyObject *module);

/* Returns the marker among the code's constants, or else that of its place, or else NULL. */
pz_marker *pz_find_marker(const PyCodeObject *code);

PZ_INLINE pz_marker *pz_last_marker(const PyCodeObject *code) { return pz_find_marker(code); }

#else

/* Returns the code's marker if that is its last constant, as it nearly always is, or else NULL. */
PZ_INLINE pz_marker *pz_last_marker(const PyCodeObject *code)
{
    Py_ssize_t count = PyTuple_GET_SIZE(code->co_consts);
    PyObject *last = count ? PyTuple_GET_ITEM(code->co_consts, count - 1) : Py_None;
    return Py_IS_TYPE(last, &pz_marker_type) ? (pz_marker *)last : NULL;
}

/* Returns the code's marker, wherever among its constants it is, or NULL. */
PZ_INLINE pz_marker *pz_find_marker(const PyCodeObject *code)
{
    for (Py_ssize_t at = PyTuple_GET_SIZE(code->co_consts) - 1; at >= 0; at--) {
        PyObject *constant = PyTuple_GET_ITEM(code->co_consts, at);
        if (Py_IS_TYPE(constant, &pz_marker_type))
            return (pz_marker *)constant;
    }
    return NULL;
}

#endif

#endif
