/* The extension `_perfzone_stacks`, through which a Python enrols with the stack sampler. It is
 * outside the package, so that a program with no zones need not load perfzone. */
#include <Python.h>

#include "support/enrolment.h"
#if __has_include("python/stacks/layout.h")
#include "python/stacks/layout.h"
#else
#define pz_describe_python() NULL
#endif

static PyObject *enrol(PyObject *Py_UNUSED(module), PyObject *permits)
{
    if (permits == Py_True)
        pz_enrol_permit();
    pz_enrol_python(pz_describe_python());
    Py_RETURN_NONE;
}

static PyObject *ask(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *sampler;
    int kind, timeout_ms;
    if (!PyArg_ParseTuple(arguments, "sii", &sampler, &kind, &timeout_ms))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int answer = pz_ask_sampler(sampler, (enum pz_request_kind)kind, timeout_ms);
    PyEval_RestoreThread(state);
    if (answer < 0)
        Py_RETURN_NONE;
    return PyLong_FromLong(answer);
}

static PyMethodDef functions[] = {
    {"enrol", enrol, METH_O, NULL},
    {"ask", ask, METH_VARARGS, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    bool has_failed = PyModule_AddIntConstant(module, "CHECK", PZ_REQUEST_CHECK) < 0 ||
                      PyModule_AddIntConstant(module, "FLUSH", PZ_REQUEST_FLUSH) < 0 ||
                      PyModule_AddIntConstant(module, "FINISH", PZ_REQUEST_FINISH) < 0 ||
                      PyModule_AddIntConstant(module, "STOP", PZ_REQUEST_STOP) < 0;
    return has_failed ? -1 : 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, set_up},
#if PY_VERSION_HEX >= 0x030c0000
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#if PY_VERSION_HEX >= 0x030d0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_perfzone_stacks",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__perfzone_stacks(void) { return PyModuleDef_Init(&definition); }
