/* The hooks of struct pz_range_hooks. They are called from native code that may have released the
 * GIL, and never take it: the caller may hold a lock that the GIL's holder is waiting for. */

#include "python/marks/ranges.h"

#include "python/marks/execution_context.h"
#include "python/marks/suspensions.h"
#include "python/marks/tasks.h"
#include "python/marks/text.h"
#include "python/marks/unseen_coroutines.h"
#include "support/portability.h"

/* A library has at most this many frames between the program's `with` and the range. */
enum { MAX_LIBRARY_FRAMES = 6 };

/* These are set before the hooks are, and the names are interned. */
static PyThreadState *main_state; /* NULL until the main thread has set them */
static PyObject *enter_name, *exit_name;

/* Returns the calling thread's state if it has the GIL, and otherwise NULL. */
static PyThreadState *state_with_gil(void)
{
    PyThreadState *state = pz_thread_state();
    return state && state == PyGILState_GetThisThreadState() ? state : NULL;
}

/* Returns the running frame, or NULL if it is not safe to read. A thread's frames stand still while
 * it is in native code, but Python frees those of any other than the main thread as it exits. */
static const pz_py_frame *readable_frame(void)
{
    PyThreadState *state = state_with_gil();
    if (!state && !PZ_PUBLIC_API_ONLY && PyGILState_GetThisThreadState() == pz_load(&main_state))
        state = pz_load(&main_state);
    const pz_py_frame *frame = state ? pz_frame(state) : NULL;
    return frame && PyCode_Check(pz_frame_code(frame)) ? frame : NULL;
}

static bool is_method_of_with(const pz_py_frame *frame)
{
#if PZ_PUBLIC_API_ONLY
    PyObject *name = pz_code_name(pz_frame_code(frame));
    Py_DECREF(name); /* The code still has it. */
#else
    PyObject *name = pz_frame_code(frame)->co_name;
#endif
    return name == enter_name || name == exit_name;
}

/* Returns the frame of the generator or coroutine that is entering or leaving a `with`, or NULL. */
static const pz_py_frame *find_block(void)
{
    const pz_py_frame *callee = readable_frame();
    for (int depth = 0; callee && depth < MAX_LIBRARY_FRAMES; depth++) {
        const pz_py_frame *frame = pz_caller(callee);
        if (frame && pz_frame_is_resumable(frame) && is_method_of_with(callee))
            return frame;
        callee = frame;
    }
    return NULL;
}

static uintptr_t running_task(void)
{
    if (pz_entered_coroutine() && !pz_is_in_task_step())
        return pz_entered_coroutine();
    const struct pz_task_step *step = pz_entered_task_step();
    /* The main greenlet gets a state only once there are others, and must not seem new then. */
    return step && !step->state->place.is_main_greenlet ? (uintptr_t)step->state : 0;
}

static struct pz_range_caller find_caller(bool is_begin)
{
    const pz_py_frame *block = find_block();
    enum pz_watching watching = PZ_WATCHED;
    PyThreadState *state = state_with_gil();
    if (state) {
        /* A coroutine may be driven by hand, with no change of context version to show a switch. */
        if (block && !pz_is_in_task_step() && pz_frame_is_async(block))
            pz_private_set_context(PZ_NO_CONTEXT_VERSION);
        pz_ensure_context_synced(state);
        if (block && is_begin && !PyErr_Occurred())
            watching = pz_watching_of_block(block);
    }
    return (struct pz_range_caller){
        .task = running_task(),
        .block = (uintptr_t)block,
        .is_unwatched = watching != PZ_WATCHED,
        .may_yield = watching == PZ_MAY_YIELD_UNSEEN,
    };
}

static bool is_running(uintptr_t block)
{
    const pz_py_frame *frame = readable_frame();
    if (!frame)
        return true;
    while (frame && (uintptr_t)frame != block)
        frame = pz_caller(frame);
    return frame != NULL;
}

/* ---- The place of a range ---- */

static bool is_of_module(PyFrameObject *frame, const char *const *modules)
{
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *name = PyDict_GetItemString(globals, "__name__");
    const char *text = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : NULL;
    bool is_found = false;
    for (; text && *modules && !is_found; modules++) {
        size_t size = strlen(*modules);
        is_found = !strncmp(text, *modules, size) && (!text[size] || text[size] == '.');
    }
    Py_DECREF(globals);
    return is_found;
}

/* Returns a new reference to the frame that has called one of the libraries, or NULL. A range that
 * comes from other native code was not marked by the line that happens to have called that. */
static PyFrameObject *marking_frame(void)
{
    static const char *const libraries[] = {"nvtx", "ittapi", "torch.cuda.nvtx",
                                            "torch.profiler.itt", NULL};
    static const char *const helpers[] = {"contextlib", NULL};
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || !is_of_module(frame, libraries))
        return NULL;
    Py_INCREF(frame);
    while (frame && (is_of_module(frame, libraries) || is_of_module(frame, helpers)))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    return frame;
}

static uint32_t make_zone(struct pz_text name, uint32_t flags)
{
    if (!state_with_gil() || PyErr_Occurred())
        return pz_private_zone(name, "", 0, flags);
    struct pz_overhead overhead = pz_private_overhead_begin();
    PyFrameObject *frame = marking_frame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    PyObject *file = code ? pz_code_file(code) : NULL;
    struct pz_text path;
    PyObject *owner = file ? pz_encode(file, &path) : NULL;
    uint32_t line = owner ? (uint32_t)PyFrame_GetLineNumber(frame) : 0;
    uint32_t zone = pz_private_zone(name, owner ? path.bytes : "", line, flags);
    Py_XDECREF(owner);
    Py_XDECREF(file);
    Py_XDECREF(code);
    Py_XDECREF(frame);
    PyErr_Clear();
    pz_private_overhead_end(overhead);
    return zone;
}

PyObject *pz_py_receive_ranges(PyObject *Py_UNUSED(module), PyObject *is_on)
{
    static const struct pz_range_hooks hooks = {find_caller, is_running, make_zone};
    if (pz_gettid() == getpid())
        pz_store(&main_state, PyThreadState_Get());
    if (!exit_name) {
        enter_name = PyUnicode_InternFromString("__enter__");
        exit_name = enter_name ? PyUnicode_InternFromString("__exit__") : NULL;
        if (!exit_name)
            return NULL;
    }
    struct pz_reception *reception = pz_private_reception();
    pz_release(&reception->hooks, is_on == Py_True ? &hooks : NULL);
    if (__atomic_exchange_n(&reception->has_paused, false, __ATOMIC_RELAXED))
        pz_private_set_enabled(true);
    pz_store(&reception->is_noted, false);
    pz_store(&reception->is_closed, is_on != Py_True);
    Py_RETURN_NONE;
}
