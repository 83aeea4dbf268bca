/* Defines perfzone._marks, the extension through which Python drives the recorder. The functions
 * that only pass a request on are here too. src/perfzone/_marks.pyi has the signatures. */

#include "python/compatibility.h"
#include "python/marks/allocation_stacks.h"
#include "python/marks/asgi.h"
#include "python/marks/automatic.h"
#include "python/marks/call_handle.h"
#include "python/marks/function.h"
#include "python/marks/gc_zone.h"
#include "python/marks/gpu.h"
#include "python/marks/history.h"
#include "python/marks/inline_marks.h"
#include "python/marks/launch.h"
#include "python/marks/monitored.h"
#include "python/marks/numpy_arrays.h"
#include "python/marks/proxy.h"
#include "python/marks/ranges.h"
#include "python/marks/release.h"
#include "python/marks/sites.h"
#include "python/marks/step_events.h"
#include "python/marks/task_hooks.h"
#include "python/marks/threads.h"
#include "python/marks/tracer.h"
#include "python/marks/wsgi.h"
#include "python/marks/zone.h"
#include "python/refusal.h"
#include "support/system.h"

/* Calls `act` with the options in a tuple of pairs of bytes: a variable's name and its text. */
static PyObject *with_options(PyObject *pairs,
                              bool (*act)(const struct pz_options *, struct pz_error *))
{
    size_t count = (size_t)PyTuple_GET_SIZE(pairs);
    struct pz_option *given = PyMem_Calloc(count, sizeof *given);
    if (!given)
        return PyErr_NoMemory();
    bool parsed = true;
    for (size_t at = 0; parsed && at < count; at++)
        parsed =
            PyArg_Parse(PyTuple_GET_ITEM(pairs, at), "(yy)", &given[at].variable, &given[at].text);
    PyObject *result = NULL;
    if (parsed) {
        struct pz_options options = {.given = given, .count = count};
        struct pz_error error;
        result = act(&options, &error) ? Py_NewRef(Py_None) : pz_raise_refusal(&error);
    }
    PyMem_Free(given);
    return result;
}

static PyObject *claim(PyObject *Py_UNUSED(module), PyObject *args)
{
    return with_options(args, pz_private_claim);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args)
{
    return with_options(args, pz_private_start);
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *args)
{
    return with_options(args, pz_private_gather);
}

/* Returns the environment variable that brings a child into the recording last claimed or started.
 */
static PyObject *ticket(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("{ss}", PZ_TICKET_VARIABLE, pz_private_ticket());
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_private_stop();
    Py_RETURN_NONE;
}

static PyObject *running(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    const char *directory, *run_id;
    if (!pz_private_running(&directory, &run_id))
        Py_RETURN_NONE;
    return Py_BuildValue("yy", directory, run_id);
}

static PyObject *note(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "sU", &key, &value))
        return NULL;
    struct pz_text text;
    PyObject *owner = pz_encode(value, &text);
    if (!owner)
        return NULL;
    pz_private_note(key, text);
    Py_DECREF(owner);
    Py_RETURN_NONE;
}

/* Has the Python function make one batch of empty calls. Returns false if it raises. */
static bool run_calibration_batch(void *function)
{
    PyObject *result = PyObject_CallFunction(function, "i", PZ_CALIBRATION_CALLS);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *calibrate(PyObject *Py_UNUSED(module), PyObject *function)
{
    pz_private_calibrate(pz_context_version(pz_thread_state()), run_calibration_batch, function);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (!pz_collect_gpu_zones())
        return NULL;
    pz_private_flush();
    Py_RETURN_NONE;
}

static PyObject *set_enabled(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"cpu", "gpu", NULL};
    PyObject *cpu = Py_None, *gpu = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OO:set_enabled", names, &cpu, &gpu))
        return NULL;
    if ((cpu != Py_None && !PyBool_Check(cpu)) || (gpu != Py_None && !PyBool_Check(gpu)))
        return PyErr_Format(PyExc_TypeError, "set_enabled() takes True or False for each switch");
    if (cpu != Py_None)
        pz_private_set_enabled(cpu == Py_True);
    if (gpu != Py_None)
        pz_private_set_gpu_enabled(gpu == Py_True);
    Py_RETURN_NONE;
}

static PyObject *get_enabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("{sNsN}", "cpu", PyBool_FromLong(pz_private_is_enabled()), "gpu",
                         PyBool_FromLong(pz_private_is_gpu_enabled()));
}

static PyObject *own_file(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBytes_FromString(pz_private_file());
}

static PyObject *warn(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *message;
    if (!PyArg_ParseTuple(args, "y", &message))
        return NULL;
    pz_private_warn(message);
    Py_RETURN_NONE;
}

static PyObject *now_ns(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromLongLong(pz_system_monotonic_ns());
}

enum { FASTCALL_WITH_KEYWORDS = METH_FASTCALL | METH_KEYWORDS };

static PyMethodDef functions[] = {
    {"zone", PZ_AS_METHOD(pz_py_zone), FASTCALL_WITH_KEYWORDS,
     "zone($module, name, /, **tags)\n--\n\n"
     "Name a part of the program, so that every call of it is recorded.\n\n"
     "Use it as `with zone(\"name\"):`, `@zone(\"name\")` or `@zone`.\n"
     "Tags are ints, floats, strs or bools."},
    {"tag", PZ_AS_METHOD(pz_py_tag), FASTCALL_WITH_KEYWORDS,
     "tag($module, /, **tags)\n--\n\nSet tags on the innermost open call."},
    {"count", PZ_AS_METHOD(pz_py_count), METH_FASTCALL,
     "count($module, name, amount=1, /)\n--\n\nAdd to a count on the innermost open call."},
    {"set_attrs", PZ_AS_METHOD(pz_py_set_attrs), FASTCALL_WITH_KEYWORDS,
     "set_attrs($module, /, **attrs)\n--\n\n"
     "Tag every later call of this process. None removes an attribute."},
    {"set_thread_name", pz_py_set_thread_name, METH_O,
     "set_thread_name($module, name, /)\n--\n\nName the calling thread in the recording."},
    {"set_enabled", PZ_AS_METHOD(set_enabled), METH_VARARGS | METH_KEYWORDS,
     "set_enabled($module, /, cpu=None, gpu=None)\n--\n\n"
     "Switch the recording of new calls or GPU zones off or on. Open ones still end as usual."},
    {"get_enabled", get_enabled, METH_NOARGS,
     "get_enabled($module, /)\n--\n\nBoth switches, as keywords for set_enabled()."},
    {"now_ns", now_ns, METH_NOARGS,
     "now_ns($module, /)\n--\n\nThe time on the recording's clock, CLOCK_MONOTONIC."},
    {"set_decorator_loader", pz_py_set_decorator_loader, METH_O, NULL},
    {"zone_at", PZ_AS_METHOD(pz_py_zone_at), FASTCALL_WITH_KEYWORDS, NULL},
    {"marker", pz_py_marker, METH_VARARGS, NULL},
    {"proxy", pz_py_proxy, METH_VARARGS, NULL},
    {"claim", claim, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"running", running, METH_NOARGS, NULL},
    {"own_file", own_file, METH_NOARGS, NULL},
    {"ticket", ticket, METH_NOARGS, NULL},
    {"warn", warn, METH_VARARGS, NULL},
    {"note", note, METH_VARARGS, NULL},
    {"on_collection", PZ_AS_METHOD(pz_py_on_collection), METH_FASTCALL, NULL},
    {"read_allocation_stacks", pz_py_read_allocation_stacks, METH_O, NULL},
    {"receive_ranges", pz_py_receive_ranges, METH_O, NULL},
    {"before_exec", pz_py_before_exec, METH_O, NULL},
#if PZ_PUBLIC_API_ONLY
    {"set_async_yield_type", pz_py_set_async_yield_type, METH_O, NULL},
    {"set_restorer", pz_py_set_restorer, METH_O, NULL},
#else
    {"set_constants", pz_py_set_constants, METH_VARARGS, NULL},
#endif
    {"call_on_release", pz_py_call_on_release, METH_O, NULL},
    {"calibrate", calibrate, METH_O, NULL},
    {"flush", flush, METH_NOARGS, NULL},
    {0},
};

/* Each of these four returns false with an exception. */

static bool prepare_for_this_python(PyObject *module)
{
    if (PyModule_AddObjectRef(module, "PUBLIC_API_ONLY", PZ_PUBLIC_API_ONLY ? Py_True : Py_False) <
        0)
        return false;
#if PZ_PUBLIC_API_ONLY
    return pz_public_api_ready() && pz_add_placed_markers(module);
#else
    return PyType_Ready(&pz_delegate_type) == 0;
#endif
}

static bool add_types(PyObject *module)
{
    if (!pz_add_task_hooks(module) || !pz_zone_type_ready())
        return false;
    if (!pz_add_tracer_types(module))
        return false;
    if (!pz_add_inline_marks(module) || !pz_add_call_handles(module))
        return false;
    if (PyModule_AddType(module, &pz_marker_type) < 0 ||
        PyModule_AddType(module, &pz_proxy_type) < 0)
        return false;
    return PyModule_AddType(module, &pz_zone_type) == 0;
}

static bool add_functions_of_other_files(PyObject *module)
{
    if (!pz_add_monitors(module))
        return false;
    if (!pz_add_requests(module) || !pz_add_wsgi(module) || !pz_add_asgi(module))
        return false;
    if (PyModule_AddFunctions(module, pz_launch_functions) < 0)
        return false;
    if (PyModule_AddFunctions(module, pz_history_functions) < 0)
        return false;
    if (PyModule_AddFunctions(module, pz_numpy_functions) < 0)
        return false;
    return PyModule_AddFunctions(module, pz_gpu_functions) == 0;
}

static bool add_constants(PyObject *module)
{
    if (PyModule_AddStringConstant(module, "IN_MEMORY", PZ_IN_MEMORY) < 0)
        return false;
    const char *output = getenv("PERFZONE_OUTPUT");
    PyObject *has_output = output && *output ? Py_True : Py_False;
    if (PyModule_AddObjectRef(module, "HAS_OUTPUT", has_output) < 0)
        return false;
    return PyModule_AddStringConstant(module, "VERSION", PZ_VERSION) == 0;
}

static int set_up(PyObject *module)
{
    if (!prepare_for_this_python(module))
        return -1;
    if (!add_types(module) || !add_functions_of_other_files(module) || !add_constants(module))
        return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, set_up},
#if PY_VERSION_HEX >= 0x030c0000
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif
#if PY_VERSION_HEX >= 0x030d0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "perfzone._marks",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__marks(void) { return PyModuleDef_Init(&definition); }
