/* An extension for overhead_cases.py: the least that a zone could cost, and some work to put in
 * one.
 *
 * The context managers are written in the usual way, and are got by name as a zone is. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdint.h>
#include <time.h>

static volatile uint64_t last_ticks;

static inline void read_cpu_counter(void)
{
#if defined(__x86_64__)
    last_ticks = __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    last_ticks = ticks;
#endif
}

/* ---- Context managers ---- */

static PyObject *enter_empty(PyObject *self, PyObject *nothing) { Py_RETURN_NONE; }

static PyObject *exit_empty(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    Py_RETURN_NONE;
}

static PyObject *enter_clocked(PyObject *self, PyObject *nothing)
{
    read_cpu_counter();
    Py_RETURN_NONE;
}

static PyObject *exit_clocked(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    read_cpu_counter();
    Py_RETURN_NONE;
}

static PyMethodDef empty_methods[] = {
    {"__enter__", enter_empty, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))exit_empty, METH_FASTCALL, NULL},
    {0},
};

static PyMethodDef clocked_methods[] = {
    {"__enter__", enter_clocked, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))exit_clocked, METH_FASTCALL, NULL},
    {0},
};

static PyTypeObject empty_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "yardsticks.Empty",
    .tp_basicsize = sizeof(PyObject),
    .tp_methods = empty_methods,
};

static PyTypeObject clocked_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "yardsticks.Clocked",
    .tp_basicsize = sizeof(PyObject),
    .tp_methods = clocked_methods,
};

static PyObject *empty_manager, *clocked_manager;

static PyObject *empty(PyObject *module, PyObject *name) { return Py_NewRef(empty_manager); }
static PyObject *clocked(PyObject *module, PyObject *name) { return Py_NewRef(clocked_manager); }

/* ---- Work ---- */

static int64_t worked_ns;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Spins for at least so many nanoseconds, and adds up how long that really took. */
static PyObject *work(PyObject *module, PyObject *duration)
{
    int64_t duration_ns = PyLong_AsLongLong(duration);
    if (duration_ns == -1 && PyErr_Occurred())
        return NULL;
    int64_t start_ns = now_ns(), end_ns;
    do
        end_ns = now_ns();
    while (end_ns - start_ns < duration_ns);
    worked_ns += end_ns - start_ns;
    Py_RETURN_NONE;
}

static PyObject *total_work_ns(PyObject *module, PyObject *nothing)
{
    return PyLong_FromLongLong(worked_ns);
}

static PyMethodDef functions[] = {
    {"empty", empty, METH_O, "Returns a context manager that does nothing."},
    {"clocked", clocked, METH_O, "Returns one that only reads the CPU's counter at each end."},
    {"work", work, METH_O, NULL},
    {"total_work_ns", total_work_ns, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "yardsticks", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit_yardsticks(void)
{
    if (PyType_Ready(&empty_type) < 0 || PyType_Ready(&clocked_type) < 0)
        return NULL;
    empty_manager = PyObject_New(PyObject, &empty_type);
    clocked_manager = PyObject_New(PyObject, &clocked_type);
    if (!empty_manager || !clocked_manager)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module)
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
