/* Begins and ends calls at the events of sys.monitoring, and watches for new code with a zone. */

#include "python/marks/monitored.h"

#include "python/marks/function.h"

PZ_INLINE bool is_zone_constant(PyObject *constant)
{
    return PyTuple_CheckExact(constant) && PyTuple_GET_SIZE(constant) &&
           Py_IS_TYPE(PyTuple_GET_ITEM(constant, 0), &pz_zone_type);
}

/* Returns the zone of code whose last constant is a zone constant, and NULL for any other code. */
PZ_INLINE pz_zone_object *zone_of(const PyCodeObject *code)
{
    Py_ssize_t count = PyTuple_GET_SIZE(code->co_consts);
    PyObject *last = count ? PyTuple_GET_ITEM(code->co_consts, count - 1) : Py_None;
    return is_zone_constant(last) ? (pz_zone_object *)PyTuple_GET_ITEM(last, 0) : NULL;
}

#if PY_VERSION_HEX >= 0x030d0000

static PyObject *code_callback; /* the one that before_code() was given */

/* Returns the last zone constant, wherever among the code's constants it is, or NULL. */
static PyObject *find_zone_constant(const PyCodeObject *code)
{
    for (Py_ssize_t at = PyTuple_GET_SIZE(code->co_consts) - 1; at >= 0; at--) {
        PyObject *constant = PyTuple_GET_ITEM(code->co_consts, at);
        if (is_zone_constant(constant))
            return constant;
    }
    return NULL;
}

static int on_code_event(PyCodeEvent event, PyCodeObject *code)
{
    if (event != PY_CODE_EVENT_CREATE)
        return 0;
    PyObject *constant = find_zone_constant(code);
    if (!constant)
        return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(code_callback, code, constant, NULL);
    if (!result)
        return -1;
    Py_DECREF(result);
    return 0;
}

PyObject *pz_py_before_code(PyObject *Py_UNUSED(module), PyObject *callback)
{
    code_callback = Py_NewRef(callback);
    bool is_added = PyCode_AddWatcher(on_code_event) >= 0;
    PyErr_Clear();
    return PyBool_FromLong(is_added);
}

#else

PyObject *pz_py_before_code(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(callback))
{
    Py_RETURN_FALSE;
}

#endif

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

/* Returns the zone of the code that an event is about, which is its first argument, or NULL. */
PZ_INLINE pz_zone_object *zone_of_event(PyObject *const *args, size_t count, Py_ssize_t min_count)
{
    bool is_valid = PyVectorcall_NARGS(count) >= min_count && PyCode_Check(args[0]);
    return pz_likely(is_valid) ? zone_of((PyCodeObject *)args[0]) : NULL;
}

static PyObject *on_start(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                          PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_of_event(args, count, 1);
    if (pz_likely(zone))
        pz_function_begin(zone);
    Py_RETURN_NONE;
}

static PyObject *on_return(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_of_event(args, count, 1);
    if (pz_likely(zone))
        pz_function_end(zone);
    Py_RETURN_NONE;
}

/* Its arguments are the code, an offset and the exception. It is called for every function that an
 * exception leaves, as this event cannot be switched on for some functions alone. */
static PyObject *on_unwind(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,
                           PyObject *Py_UNUSED(keys))
{
    pz_zone_object *zone = zone_of_event(args, count, 3);
    if (zone)
        pz_zone_fail(zone, pz_function_key(pz_thread_state()), (PyObject *)Py_TYPE(args[2]));
    Py_RETURN_NONE;
}

static bool add_callback(PyObject *module, const char *name, vectorcallfunc function)
{
    callback_object *callback = PyObject_New(callback_object, &callback_type);
    if (!callback)
        return false;
    callback->vectorcall = function;
    int status = PyModule_AddObjectRef(module, name, (PyObject *)callback);
    Py_DECREF(callback);
    return status == 0;
}

bool pz_add_monitors(PyObject *module)
{
    if (PyType_Ready(&callback_type) < 0)
        return false;
    if (!add_callback(module, "on_start", on_start))
        return false;
    if (!add_callback(module, "on_return", on_return))
        return false;
    return add_callback(module, "on_unwind", on_unwind);
}
