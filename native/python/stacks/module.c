/* The extension `_perfzone_stacks`, through which a Python enrols with the stack sampler. It is
 * outside the package, so that a program with no zones need not load perfzone. */
#include <Python.h>

#include "python/stacks/layout.h"
#include "support/enrolment.h"
#include "support/text.h"

enum { CHECK_TIMEOUT_MS = 1000, FLUSH_TIMEOUT_MS = 2000 };

/* The sampler that the process has enrolled with. Only the main interpreter touches this. */
static char joined[2 * PZ_SAMPLER_NAME_BYTES + 1];

/* Another thread may change the environment during the wait, so the name is copied. */
static int ask_without_gil(const char *sampler, enum pz_request_kind kind, int timeout_ms)
{
    char name[sizeof joined];
    pz_set_text(name, "%s", sampler ? sampler : "");
    PyThreadState *state = PyEval_SaveThread();
    int answer = pz_ask_sampler(name, kind, timeout_ms);
    PyEval_RestoreThread(state);
    return answer;
}

/* Returns false if there is no sampler, or none that is new. */
static bool join_new_sampler(void)
{
    const char *sampler = secure_getenv(PZ_SAMPLER_VARIABLE);
    if (PyInterpreterState_Get() != PyInterpreterState_Main() || !sampler || !*sampler ||
        !strncmp(sampler, joined, sizeof joined - 1))
        return false;
    pz_set_text(joined, "%s", sampler);
    return true;
}

static PyObject *enrol_at_start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (join_new_sampler()) {
        pz_enrol_permit();
        pz_enrol_python(pz_describe_python());
    }
    Py_RETURN_NONE;
}

/* By now the program may have told Yama that any process may read it, as MPI does. Nothing shows
 * what it has said, so that is replaced only if the sampler finds itself refused. */
static PyObject *enrol(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (join_new_sampler()) {
        if (pz_has_yama() && ask_without_gil(joined, PZ_REQUEST_CHECK, CHECK_TIMEOUT_MS) == EPERM)
            pz_enrol_permit();
        pz_enrol_python(pz_describe_python());
    }
    return PyLong_FromVoidPtr((void *)pz_describe_python());
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    ask_without_gil(secure_getenv(PZ_SAMPLER_VARIABLE), PZ_REQUEST_FLUSH, FLUSH_TIMEOUT_MS);
    Py_RETURN_NONE;
}

static PyObject *ask(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *sampler;
    int kind, timeout_ms;
    if (!PyArg_ParseTuple(arguments, "sii", &sampler, &kind, &timeout_ms))
        return NULL;
    int answer = ask_without_gil(sampler, (enum pz_request_kind)kind, timeout_ms);
    if (answer < 0)
        Py_RETURN_NONE;
    return PyLong_FromLong(answer);
}

static PyMethodDef functions[] = {
    {"enrol_at_start", enrol_at_start, METH_NOARGS, NULL},
    {"enrol", enrol, METH_NOARGS, NULL},
    {"flush", flush, METH_NOARGS, NULL},
    {"ask", ask, METH_VARARGS, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "CHECK", PZ_REQUEST_CHECK) < 0 ||
        PyModule_AddIntConstant(module, "FLUSH", PZ_REQUEST_FLUSH) < 0 ||
        PyModule_AddIntConstant(module, "FINISH", PZ_REQUEST_FINISH) < 0)
        return -1;
    return PyModule_AddIntConstant(module, "STOP", PZ_REQUEST_STOP);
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
