/* Begins, suspends and ends calls at the events of sys.monitoring, and watches for new code that
 * has a marker. */

#include "python/marks/monitored.h"

#include "python/marks/function.h"
#include "python/marks/step_events.h"

#if PY_VERSION_HEX >= 0x030c0000

static const char CALLBACK_KEY[] = "perfzone.before_code";

static int on_code_event(PyCodeEvent event, PyCodeObject *code)
{
    pz_marker *marker = event == PY_CODE_EVENT_CREATE ? pz_find_marker(code) : NULL;
    PyObject *callback = marker && !marker->is_inline ? pz_kept_in_interpreter(CALLBACK_KEY) : NULL;
    if (!callback)
        return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(callback, code, marker, NULL);
    if (!result)
        return -1;
    Py_DECREF(result);
    return 0;
}

static PyObject *before_code(PyObject *Py_UNUSED(module), PyObject *callback)
{
    if (!pz_keep_in_interpreter(CALLBACK_KEY, callback))
        return NULL;
    bool is_added = PyCode_AddWatcher(on_code_event) >= 0;
    PyErr_Clear();
    return PyBool_FromLong(is_added);
}

/* The callbacks have a type of their own, because calls of built-in functions are slower and can
 * fail for the depth of recursion. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
} callback_object;

static PyTypeObject callback_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Callback",
    .tp_basicsize = sizeof(callback_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(callback_object, vectorcall),
    .tp_call = PyVectorcall_Call,
};

/* An event's arguments are the code, an instruction's offset, and for some a value or exception. */
enum { CODE, OFFSET, VALUE };

/* Returns the marker of the code that an event is about, or NULL. Extensions such as Cython's can
 * raise events too, for code that is not the running frame's. */
PZ_INLINE pz_marker *marker_of_event(PyObject *const *args, size_t count, Py_ssize_t last_argument,
                                     const pz_py_frame *frame)
{
    bool is_valid = PyVectorcall_NARGS(count) > last_argument && frame &&
                    args[CODE] == (PyObject *)pz_frame_code(frame);
    return pz_likely(is_valid) ? pz_last_marker(pz_frame_code(frame)) : NULL;
}

/* The two callbacks of a plain call look for the marker first and at the frame second. The loads
 * for the one then overlap with the call that finds the other. */
PZ_INLINE pz_marker *marker_of_code(PyObject *const *args, size_t count, Py_ssize_t last_argument)
{
    bool is_valid = PyVectorcall_NARGS(count) > last_argument && PyCode_Check(args[CODE]);
    return pz_likely(is_valid) ? pz_last_marker((PyCodeObject *)args[CODE]) : NULL;
}

/* An offset above 256 is an int that Python has made for this event. From 3.14 it reuses one. */
PZ_INLINE void discount_offset(PyObject *const *args)
{
#if PY_VERSION_HEX < 0x030e0000
    if (pz_unlikely(Py_REFCNT(args[OFFSET]) == 1))
        pz_private_discount_block(sizeof(PyLongObject));
#else
    (void)args;
#endif
}

static PyObject *on_start(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                          PyObject *Py_UNUSED(keys))
{
    const pz_marker *marker = marker_of_code(args, count, CODE);
    PyThreadState *state = pz_thread_state();
    if (pz_likely(marker && pz_frame(state)))
        pz_function_begin(marker, pz_function_key(pz_frame(state)), state);
    Py_RETURN_NONE;
}

static PyObject *on_return(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    pz_marker *marker = marker_of_code(args, count, VALUE);
    PyThreadState *state = pz_thread_state();
    if (pz_likely(marker && pz_frame(state))) {
        discount_offset(args);
        pz_function_end(marker, pz_function_key(pz_frame(state)), args[VALUE], state);
    }
    Py_RETURN_NONE;
}

/* This and on_throw may be called for all code (see instrument/monitoring.py). */
static PyObject *on_unwind(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    const pz_marker *marker = marker_of_event(args, count, VALUE, frame);
    if (marker && !marker->is_inline)
        pz_function_fail(marker, pz_function_key(frame), (PyObject *)Py_TYPE(args[VALUE]));
    Py_RETURN_NONE;
}

static PyObject *on_throw(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                          PyObject *Py_UNUSED(keys))
{
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    pz_on_throw(frame, marker_of_event(args, count, CODE, frame));
    Py_RETURN_NONE;
}

static PyObject *on_yield(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                          PyObject *Py_UNUSED(keys))
{
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    if (marker_of_event(args, count, VALUE, frame)) {
        discount_offset(args);
        pz_on_yield(frame, args[OFFSET], args[VALUE]);
    }
    Py_RETURN_NONE;
}

static PyObject *on_resume(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    const pz_marker *marker = marker_of_event(args, count, OFFSET, frame);
    if (marker) {
        discount_offset(args);
        pz_on_resume(frame, marker, args[OFFSET]);
    }
    Py_RETURN_NONE;
}

static PyObject *new_callback(vectorcallfunc function)
{
    callback_object *callback = PyObject_New(callback_object, &callback_type);
    if (callback)
        callback->vectorcall = function;
    return (PyObject *)callback;
}

bool pz_add_monitors(PyObject *module)
{
    static PyMethodDef functions[] = {{"before_code", before_code, METH_O, NULL}, {0}};
    if (PyType_Ready(&callback_type) < 0 || PyModule_AddFunctions(module, functions) < 0)
        return false;
    /* clang-format off */
    PyObject *callbacks = Py_BuildValue("{sNsNsNsNsNsN}",
        "PY_START", new_callback(on_start),
        "PY_RETURN", new_callback(on_return),
        "PY_UNWIND", new_callback(on_unwind),
        "PY_YIELD", new_callback(on_yield),
        "PY_RESUME", new_callback(on_resume),
        "PY_THROW", new_callback(on_throw));
    /* clang-format on */
    int status = PyModule_AddObjectRef(module, "CALLBACKS", callbacks);
    Py_XDECREF(callbacks);
    return status == 0;
}

#else

bool pz_add_monitors(PyObject *Py_UNUSED(module)) { return true; }

#endif
