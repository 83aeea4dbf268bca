/* Fills in the layout from CPython's private headers, and checks it against the live interpreter,
 * which may be another patch release. Review this file for each new version of Python. */
#define Py_BUILD_CORE_MODULE 1
#include "python/marks/versions.h"

#include "python/stacks/layout.h"

#if PZ_PUBLIC_API_ONLY

const struct pz_python_layout *pz_describe_python(void)
{
    static const struct pz_python_layout unknown = {
        .magic = PZ_PYTHON_LAYOUT_MAGIC,
        .refusal = "this build of perfzone does not know the internals of Python " PY_VERSION
                   "; upgrade perfzone",
    };
    return &unknown;
}

#else

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe_structs.h>
#endif
#include <opcode.h>
#pragma GCC diagnostic pop

#include "support/compiler.h"

/* How far a field of the interpreter's state may be from where the headers have it. That state is
 * followed by far more than this in every version. */
enum { MAX_DRIFT = 4096 };

static struct pz_python_layout layout = {
    .magic = PZ_PYTHON_LAYOUT_MAGIC,
    .async_flags = CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE,
    .owned_by_thread = FRAME_OWNED_BY_THREAD,
    .owned_by_generator = FRAME_OWNED_BY_GENERATOR,
    .first_shim_owner = FRAME_OWNED_BY_FRAME_OBJECT + 1,
#if PY_VERSION_HEX >= 0x030f0000
    .last_shim_owner = FRAME_OWNED_BY_INTERPRETER,
#elif PY_VERSION_HEX >= 0x030c0000
    .last_shim_owner = FRAME_OWNED_BY_CSTACK,
#endif
    .executing = FRAME_EXECUTING,
    .yielded = FRAME_SUSPENDED,
#if PY_VERSION_HEX >= 0x030d0000
    .awaiting = FRAME_SUSPENDED_YIELD_FROM,
#else
    .awaiting = FRAME_SUSPENDED,
#endif
#if PY_VERSION_HEX >= 0x030e0000
    .reference_flags = 3,
#endif
    .offsets.object = {offsetof(PyObject, ob_type), offsetof(PyVarObject, ob_size),
                       sizeof(PyObject)},
    .offsets.thread.next = offsetof(PyThreadState, next),
    .offsets.thread.id = offsetof(PyThreadState, id),
    .offsets.thread.ident = offsetof(PyThreadState, thread_id),
    .offsets.thread.tid = offsetof(PyThreadState, native_thread_id),
    .offsets.thread.context = offsetof(PyThreadState, context),
    .offsets.thread.context_version = offsetof(PyThreadState, context_ver),
    .offsets.thread.chunk = offsetof(PyThreadState, datastack_chunk),
    .offsets.thread.top = offsetof(PyThreadState, datastack_top),
    .offsets.thread.size = offsetof(PyThreadState, datastack_limit),
#if PY_VERSION_HEX >= 0x030d0000
    .has_parking_lot = true,
    .offsets.thread.frame = offsetof(PyThreadState, current_frame),
    .offsets.frame.code = offsetof(_PyInterpreterFrame, f_executable),
    .offsets.frame.instruction = offsetof(_PyInterpreterFrame, instr_ptr),
#else
    .offsets.thread.frame = offsetof(PyThreadState, cframe),
    .offsets.cframe.frame = offsetof(_PyCFrame, current_frame),
    .offsets.frame.code = offsetof(_PyInterpreterFrame, f_code),
    .offsets.frame.instruction = offsetof(_PyInterpreterFrame, prev_instr),
    .has_cframes = true,
#endif
    .offsets.chunk.root_frame = offsetof(_PyStackChunk, data) + sizeof(PyObject *),
    .offsets.frame.previous = offsetof(_PyInterpreterFrame, previous),
    .offsets.frame.owner = offsetof(_PyInterpreterFrame, owner),
    .offsets.frame.locals = offsetof(_PyInterpreterFrame, localsplus),
#if PY_VERSION_HEX >= 0x030e0000
    .offsets.frame.stack_pointer = offsetof(_PyInterpreterFrame, stackpointer),
#else
    .offsets.frame.stack_count = offsetof(_PyInterpreterFrame, stacktop),
#endif
    .offsets.code.flags = offsetof(PyCodeObject, co_flags),
    .offsets.code.file = offsetof(PyCodeObject, co_filename),
    .offsets.code.name = offsetof(PyCodeObject, co_qualname),
    .offsets.code.first_line = offsetof(PyCodeObject, co_firstlineno),
    .offsets.code.lines = offsetof(PyCodeObject, co_linetable),
    .offsets.code.handlers = offsetof(PyCodeObject, co_exceptiontable),
    .offsets.code.local_count = offsetof(PyCodeObject, co_nlocalsplus),
    .offsets.code.stack_size = offsetof(PyCodeObject, co_stacksize),
    .offsets.code.first_traceable = offsetof(PyCodeObject, _co_firsttraceable),
    .offsets.code.bytecode = offsetof(PyCodeObject, co_code_adaptive),
#if PY_VERSION_HEX >= 0x030c0000
    .offsets.code.version = offsetof(PyCodeObject, co_version),
#endif
#ifdef Py_GIL_DISABLED
#if PY_VERSION_HEX >= 0x030e0000
    .offsets.frame.bytecode_index = offsetof(_PyInterpreterFrame, tlbc_index),
    .offsets.code.bytecode_copies = offsetof(PyCodeObject, co_tlbc),
#endif
#endif
    .offsets.generator.state = offsetof(PyGenObject, gi_frame_state),
    .offsets.generator.frame = offsetof(PyGenObject, gi_iframe),
#if PY_VERSION_HEX >= 0x030f0000
    .offsets.generator.slots_above_awaited = 1,
#endif
    .offsets.string = {offsetof(PyASCIIObject, length), offsetof(PyASCIIObject, state),
                       sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject)},
    .offsets.bytes = {offsetof(PyBytesObject, ob_sval)},
    .offsets.type = {offsetof(PyTypeObject, tp_name)},
    .offsets.builtin = {offsetof(PyCFunctionObject, m_ml), offsetof(PyCFunctionObject, m_self)},
    .offsets.descriptor = {offsetof(PyMethodDescrObject, d_method)},
    .offsets.method = {offsetof(PyMethodObject, im_self)},
};

static const uint8_t return_opcodes[] = {
    RETURN_VALUE,
    RETURN_GENERATOR,
#ifdef RETURN_CONST
    RETURN_CONST,
    INSTRUMENTED_RETURN_CONST,
#endif
#ifdef INSTRUMENTED_RETURN_VALUE
    INSTRUMENTED_RETURN_VALUE,
#endif
};

static uint64_t address_of(const void *pointer) { return (uintptr_t)pointer; }

static uint64_t word_at(const void *start, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)start + offset, sizeof word);
    return word;
}

static uint32_t state_of(const PyASCIIObject *string)
{
    return (uint32_t)word_at(string, offsetof(PyASCIIObject, state));
}

/* Adds what the compiler cannot give as a constant. */
static void describe_values(void)
{
    static const PyASCIIObject ascii = {.state.ascii = 1};
    static const PyASCIIObject compact = {.state.compact = 1};
    static const PyASCIIObject narrow = {.state.kind = 1};
    layout.is_ascii = state_of(&ascii);
    layout.is_compact = state_of(&compact);
    layout.kind_unit = state_of(&narrow);
    layout.code_type = address_of(&PyCode_Type);
    layout.string_type = address_of(&PyUnicode_Type);
    memset(layout.return_opcodes, RETURN_VALUE, sizeof layout.return_opcodes);
    memcpy(layout.return_opcodes, return_opcodes, sizeof return_opcodes);
    if (!getcwd(layout.directory, sizeof layout.directory))
        layout.directory[0] = '\0';
}

typedef bool field_test(const char *place, const PyThreadState *thread);

/* Fields of the interpreter's state have moved between patch releases. So they are known by what
 * they hold, and are looked for on either side of where the headers have them, the nearest first.
 */
static const void *find_field(const void *state, size_t expected, field_test *is_field,
                              const PyThreadState *thread)
{
    const char *place = (const char *)state + expected;
    for (size_t drift = 0; drift < MAX_DRIFT; drift += sizeof(uint64_t)) {
        if (is_field(place + drift, thread))
            return place + drift;
        if (drift <= expected && is_field(place - drift, thread))
            return place - drift;
    }
    return NULL;
}

static bool is_thread_list(const char *place, const PyThreadState *thread)
{
    uint64_t last_id = word_at(place, 0);
    uint64_t newest = address_of(PyInterpreterState_ThreadHead(thread->interp));
    return last_id >= thread->id && last_id <= UINT32_MAX &&
           word_at(place, sizeof last_id) == newest;
}

static bool find_threads(const PyThreadState *thread)
{
    /* Another thread may start during the search, which then finds nothing. */
    size_t expected = offsetof(PyInterpreterState, threads);
    for (int attempt = 0; attempt < 10 && !layout.threads; attempt++)
        layout.threads = address_of(find_field(thread->interp, expected, is_thread_list, thread));
    return layout.threads != 0;
}

#ifndef Py_GIL_DISABLED
static bool is_held_gil(const char *place, const PyThreadState *thread)
{
    return word_at(place, offsetof(struct _gil_runtime_state, last_holder)) == address_of(thread) &&
           (uint32_t)word_at(place, offsetof(struct _gil_runtime_state, locked)) == 1;
}
#endif

#if PY_VERSION_HEX >= 0x030c0000
/* The GIL is further on in the same state. In a free-threaded build nobody holds it. */
static bool points_to_gil(const char *place, const PyThreadState *thread)
{
    uint64_t offset = word_at(place, 0) - address_of(thread->interp);
    uint64_t expected = offsetof(PyInterpreterState, _gil);
    if (offset + MAX_DRIFT < expected || offset > expected + MAX_DRIFT)
        return false;
#ifdef Py_GIL_DISABLED
    return true;
#else
    return is_held_gil((const char *)thread->interp + offset, thread);
#endif
}
#endif

static const struct _gil_runtime_state *find_gil(const PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030c0000
    const struct _gil_runtime_state *const *pointer =
        find_field(thread->interp, offsetof(PyInterpreterState, ceval.gil), points_to_gil, thread);
    return pointer ? *pointer : NULL;
#else
    return find_field(&_PyRuntime, offsetof(_PyRuntimeState, ceval.gil), is_held_gil, thread);
#endif
}

static bool describe_gil(const PyThreadState *thread)
{
    const struct _gil_runtime_state *gil = find_gil(thread);
    if (!gil)
        return false;
    layout.gil.start = address_of(gil);
    layout.gil.end = address_of(gil + 1);
    layout.gil.holder = address_of(&gil->last_holder);
    return true;
}

static bool thread_matches(PyThreadState *thread)
{
    return thread->interp == PyInterpreterState_Get() &&
           thread->thread_id == PyThread_get_thread_ident() &&
           thread->id == PyThreadState_GetID(thread) &&
           address_of(thread->datastack_chunk) < address_of(thread->datastack_top) &&
           address_of(thread->datastack_top) <= address_of(thread->datastack_limit) &&
           address_of(thread->datastack_limit) - address_of(thread->datastack_chunk) <= INT32_MAX;
}

static bool attribute_is(PyCodeObject *code, const char *name, const PyObject *expected)
{
    PyObject *value = PyObject_GetAttrString((PyObject *)code, name);
    bool is_same = value && value == expected;
    Py_XDECREF(value);
    return is_same;
}

static bool attribute_equals(PyCodeObject *code, const char *name, long expected)
{
    PyObject *value = PyObject_GetAttrString((PyObject *)code, name);
    bool is_equal = value && PyLong_AsLong(value) == expected;
    Py_XDECREF(value);
    return is_equal;
}

static bool code_matches(PyCodeObject *code)
{
    return PyCode_Type.tp_basicsize == offsetof(PyCodeObject, co_code_adaptive) &&
           attribute_is(code, "co_filename", code->co_filename) &&
           attribute_is(code, "co_qualname", code->co_qualname) &&
           attribute_is(code, "co_linetable", code->co_linetable) &&
           attribute_is(code, "co_exceptiontable", code->co_exceptiontable) &&
           attribute_equals(code, "co_firstlineno", code->co_firstlineno) &&
           attribute_equals(code, "co_stacksize", code->co_stacksize) &&
           attribute_equals(code, "co_nlocals", code->co_nlocals);
}

static const char *bytecode_of(const _PyInterpreterFrame *frame, const PyCodeObject *code)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030e0000
    if (frame->tlbc_index < 0 || frame->tlbc_index >= code->co_tlbc->size)
        return NULL;
    return code->co_tlbc->entries[frame->tlbc_index];
#else
    (void)frame;
    return code->co_code_adaptive;
#endif
}

/* No pointer is followed until the public functions have vouched for it. */
static bool frame_matches(const PyThreadState *thread, PyFrameObject *object)
{
    const _PyInterpreterFrame *frame = object->f_frame;
#if PY_VERSION_HEX >= 0x030d0000
    if (frame != thread->current_frame)
        return false;
#else
    if (frame != thread->cframe->current_frame)
        return false;
#endif
    PyCodeObject *code = PyFrame_GetCode(object);
    Py_DECREF(code); /* The frame keeps it alive. */
    uint64_t found_code = word_at(frame, layout.offsets.frame.code) & ~layout.reference_flags;
    if (found_code != address_of(code) || frame->frame_obj != object || !code_matches(code))
        return false;
    uint64_t instruction = word_at(frame, layout.offsets.frame.instruction);
    return instruction - address_of(bytecode_of(frame, code)) ==
               (uint64_t)PyFrame_GetLasti(object) &&
           (frame->owner == FRAME_OWNED_BY_THREAD || frame->owner == FRAME_OWNED_BY_GENERATOR);
}

/* A generator ends with its frame, of which the type's size counts the fixed part or none. */
static bool generators_match(void)
{
    size_t size = (size_t)PyGen_Type.tp_basicsize;
    size_t frame = offsetof(PyGenObject, gi_iframe);
    return size == frame || size == frame + offsetof(_PyInterpreterFrame, localsplus);
}

/* Returns the part of the interpreter that is not as the headers say, or NULL. */
static const char *find_mismatch(PyThreadState *thread)
{
    if (!thread_matches(thread))
        return "threads";
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || !frame_matches(thread, frame) || !generators_match())
        return "frames";
    if (!find_threads(thread))
        return "list of threads";
    return describe_gil(thread) ? NULL : "GIL";
}

#if PY_VERSION_HEX < 0x030c0000
/* Python 3.11 leaves the parent's id in the state of the thread that forked. */
static void correct_thread_id(void)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread)
        thread->native_thread_id = PyThread_get_thread_native_id();
}
#endif

static void describe(void)
{
    /* After a subinterpreter has run, the GIL may name that as its holder until it is taken anew.
     */
    PyEval_RestoreThread(PyEval_SaveThread());
    describe_values();
    const char *mismatch = find_mismatch(PyThreadState_Get());
    PyErr_Clear();
    if (mismatch) {
        snprintf(layout.refusal, sizeof layout.refusal,
                 "this Python lays out its %s differently from the Python " PY_VERSION
                 " that perfzone was built for; reinstall with `pip install --force-reinstall "
                 "--no-binary perfzone perfzone`",
                 mismatch);
        return;
    }
#if PY_VERSION_HEX < 0x030c0000
    correct_thread_id();
    pthread_atfork(NULL, NULL, correct_thread_id);
#endif
}

const struct pz_python_layout *pz_describe_python(void)
{
    static const struct pz_python_layout of_subinterpreter = {
        .magic = PZ_PYTHON_LAYOUT_MAGIC,
        .refusal = "only the main interpreter can be sampled, and this is a subinterpreter",
    };
    static bool is_described;
    if (pz_acquire(&is_described))
        return &layout;
    if (PyInterpreterState_Get() != PyInterpreterState_Main())
        return &of_subinterpreter;
    describe();
    pz_release(&is_described, true);
    return &layout;
}

#endif
