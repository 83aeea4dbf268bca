/* Reads frames and code objects, and counts switches of context, through the public API. */

#include "python/marks/interpreter.h"

#if PZ_PUBLIC_API_ONLY

#include "allocations/own.h"
#include "python/marks/greenlet_tracer.h"
#include "python/marks/loaded_modules.h"

enum name { FLAGS, NAME, FILENAME, QUALNAME, FIRST_LINE, CONSTANTS };

static const char *const spellings[] = {
    [FLAGS] = "co_flags",
    [NAME] = "co_name",
    [FILENAME] = "co_filename",
    [QUALNAME] = "co_qualname",
    [FIRST_LINE] = "co_firstlineno",
    [CONSTANTS] = "co_consts",
};

/* These are set as the module loads, and only read after that. */
static struct {
    PyObject *names[pz_length(spellings)];
    const uint64_t *generation; /* the recorder's, which is odd during a recording */
    bool lacks_watcher;         /* Other tools have taken all of Python's context watchers. */
} shared;

static bool is_recording(void) { return pz_load(shared.generation) & 1; }

/* ---- Warnings ---- */

static const char *const shortfalls[PZ_SHORTFALLS] = {
    [PZ_CANNOT_SEE_BLOCK] = "a `with pz.zone` in a generator, or one that may await, has no active "
                            "time or counters; decorate the function",
    [PZ_CANNOT_SEE_THROW] = "a generator or coroutine that is cancelled, closed or thrown into has "
                            "no active time or counters",
    [PZ_CANNOT_SEE_ASYNC_YIELD] = "an async generator has no active time or counters",
    [PZ_CANNOT_SEE_SWITCH] = "with all context watchers taken by other tools, calls in coroutines "
                             "and greenlets have no active time or counters",
};

void pz_warn_of_shortfall(enum pz_shortfall shortfall)
{
    static uint64_t warned_in_generation[PZ_SHORTFALLS];
    uint64_t generation = pz_load(shared.generation);
    if (!is_recording() || pz_load(&warned_in_generation[shortfall]) == generation)
        return;
    pz_store(&warned_in_generation[shortfall], generation);
    struct pz_overhead overhead = pz_private_overhead_begin();
    char message[256];
    snprintf(message, sizeof message, "perfzone uses only the public API of Python %d.%d, so %s",
             PY_MAJOR_VERSION, PY_MINOR_VERSION, shortfalls[shortfall]);
    pz_private_warn(message);
    pz_private_overhead_end(overhead);
}

/* ---- Frames and code ---- */

/* Returns a new reference, or NULL. */
static PyObject *code_attribute(const PyCodeObject *code, enum name name)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *raised = PyErr_GetRaisedException();
    PyObject *value = pz_optional_attribute((PyObject *)code, shared.names[name]);
    PyErr_SetRaisedException(raised);
    return value;
}

static PyObject *code_text(const PyCodeObject *code, enum name name)
{
    PyObject *text = code_attribute(code, name);
    return text ? text : Py_GetConstant(Py_CONSTANT_EMPTY_STR);
}

PyObject *pz_code_name(const PyCodeObject *code) { return code_text(code, NAME); }
PyObject *pz_code_file(const PyCodeObject *code) { return code_text(code, FILENAME); }
PyObject *pz_code_constants(const PyCodeObject *code) { return code_attribute(code, CONSTANTS); }

int pz_code_flags(const PyCodeObject *code)
{
    PyObject *number = code_attribute(code, FLAGS);
    int flags = number ? PyLong_AsInt(number) : 0;
    Py_XDECREF(number);
    return flags;
}

PyObject *pz_code_place(const PyCodeObject *code)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *raised = PyErr_GetRaisedException();
    PyObject *place =
        Py_BuildValue("NNN", code_attribute(code, FILENAME), code_attribute(code, QUALNAME),
                      code_attribute(code, FIRST_LINE));
    PyErr_SetRaisedException(raised);
    return place;
}

const pz_py_frame *pz_caller(const pz_py_frame *frame)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *raised = PyErr_GetRaisedException();
    PyFrameObject *caller = PyFrame_GetBack((PyFrameObject *)frame);
    Py_XDECREF(caller);
    PyErr_SetRaisedException(raised);
    return caller;
}

PyCodeObject *pz_frame_code(const pz_py_frame *frame)
{
    PyCodeObject *code = PyFrame_GetCode((PyFrameObject *)frame);
    Py_DECREF(code);
    return code;
}

bool pz_frame_is_resumable(const pz_py_frame *frame)
{
    return pz_code_flags(pz_frame_code(frame)) & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
}

/* The result is no address. Shifting that of the code into the unused high bits leaves each byte of
 * the code object room for 65,536 offsets. */
const void *pz_instruction(const PyThreadState *state)
{
    enum { OFFSET_BITS = 16 };
    const pz_py_frame *frame = pz_frame(state);
    if (!frame)
        return NULL;
    uintptr_t offset = (uintptr_t)PyFrame_GetLasti((PyFrameObject *)frame);
    return (const void *)(((uintptr_t)pz_frame_code(frame) << OFFSET_BITS) + offset);
}

/* ---- Switches of context ---- */

/* How often this thread has, or may have, switched. */
static _Thread_local uint64_t switches;

static int on_context_event(PyContextEvent Py_UNUSED(event), PyObject *Py_UNUSED(context))
{
    switches++;
    return 0;
}

static void on_switch(PyObject *Py_UNUSED(origin), PyObject *Py_UNUSED(target)) { switches++; }

/* Python's watchers do not hear of greenlets, so those get a tracer in each thread that records.
 * Any number of switches may have gone unseen while the thread had none of ours. */
static void trace_greenlets(void)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *raised = PyErr_GetRaisedException();
    enum pz_tracer tracer = pz_greenlet_tracer();
    if (tracer == PZ_NO_TRACER || tracer == PZ_OTHER_TRACER) {
        switches++;
        pz_add_greenlet_tracer(on_switch);
    }
    PyErr_SetRaisedException(raised);
}

uint64_t pz_context_version(const PyThreadState *Py_UNUSED(state))
{
    if (shared.lacks_watcher) {
        switches++;
        pz_warn_of_shortfall(PZ_CANNOT_SEE_SWITCH);
    } else if (is_recording()) {
        trace_greenlets();
    }
    return switches + 1;
}

bool pz_public_api_ready(void)
{
    if (!pz_intern_all(shared.names, spellings, pz_length(spellings)))
        return false;
    shared.generation = pz_private_idling().generation;
    if (PyContext_AddWatcher(on_context_event) < 0) {
        shared.lacks_watcher = true;
        PyErr_Clear();
    }
    return true;
}

#endif
