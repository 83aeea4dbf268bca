#include "python/marks/monitored.h"

#include "python/marks/function.h"

PZ_INLINE bool is_mark(PyObject *constant)
{
    return PyTuple_CheckExact(constant) && PyTuple_GET_SIZE(constant) &&
           Py_IS_TYPE(PyTuple_GET_ITEM(constant, 0), &pz_zone_type);
}

/* NULL for any other code. */
PZ_INLINE pz_zone_object *zone_of(const PyCodeObject *code)
{
    Py_ssize_t count = PyTuple_GET_SIZE(code->co_consts);
    PyObject *last = count ? PyTuple_GET_ITEM(code->co_consts, count - 1) : Py_None;
    return is_mark(last) ? (pz_zone_object *)PyTuple_GET_ITEM(last, 0) : NULL;
}

#if PY_VERSION_HEX >= 0x030d0000

static PyObject *code_callback;

static int on_code(PyCodeEvent event, PyCodeObject *code)
{
    Py_ssize_t at = event == PY_CODE_EVENT_CREATE ? PyTuple_GET_SIZE(code->co_consts) : 0;
    while (at && !is_mark(PyTuple_GET_ITEM(code->co_consts, at - 1)))
        at--;
    if (!at)
        return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(
        code_callback, code, PyTuple_GET_ITEM(code->co_consts, at - 1), NULL);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

PyObject *pz_py_before_code(PyObject *Py_UNUSED(module), PyObject *callback)
{
    code_callback = Py_NewRef(callback);
    bool is_added = PyCode_AddWatcher(on_code) >= 0;
    PyErr_Clear();
    return PyBool_FromLong(is_added);
}

#else

PyObject *pz_py_before_code(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(callback))
{
    Py_RETURN_FALSE;
}

#endif

/* Not built-in functions, whose calls are slower and can fail for the depth of recursion. */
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

PZ_INLINE pz_zone_object *zone_in(PyObject *const *args, size_t count, Py_ssize_t least)
{
    bool is_sound = PyVectorcall_NARGS(count) >= least && PyCode_Check(args[0]);
    return pz_likely(is_sound) ? zone_of((PyCodeObject *)args[0]) : NULL;
}

static PyObject *on_start(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                          PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_in(args, count, 1);
    if (pz_likely(zone))
        pz_function_begin(zone);
    Py_RETURN_NONE;
}

static PyObject *on_return(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_in(args, count, 1);
    if (pz_likely(zone))
        pz_function_end(zone);
    Py_RETURN_NONE;
}

/* This one hears of every function, as the event cannot be set for some alone. */
static PyObject *on_unwind(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_in(args, count, 3);
    if (zone)
        pz_zone_fail(zone, pz_function_key(pz_thread_state()), (PyObject *)Py_TYPE(args[2]));
    Py_RETURN_NONE;
}

static bool add(PyObject *module, const char *name, vectorcallfunc function)
{
    callback_object *callback = PyObject_New(callback_object, &callback_type);
    if (callback)
        callback->vectorcall = function;
    bool added = callback && !PyModule_AddObjectRef(module, name, (PyObject *)callback);
    Py_XDECREF(callback);
    return added;
}

bool pz_add_monitors(PyObject *module)
{
    return !PyType_Ready(&callback_type) && add(module, "on_start", on_start) &&
           add(module, "on_return", on_return) && add(module, "on_unwind", on_unwind);
}
