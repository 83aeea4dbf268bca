/* Reads the calling thread's Python stack from inside an allocator.
 *
 * The thread may not have the GIL, but its own frames stand still while it is here, and they keep
 * their code objects alive. Nothing here makes an object, changes a reference count or takes one of
 * Python's locks.
 */

#include "python/marks/allocation_stacks.h"

#if PZ_PUBLIC_API_ONLY

/* The public API cannot read a stack without making objects, so samples have none. */
PyObject *pz_py_read_allocation_stacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(is_on))
{
    Py_RETURN_NONE;
}

bool pz_running_code_names(const char *Py_UNUSED(name)) { return false; }

#else

#include <pthread.h>
#include <sched.h>

#include "format/checksum.h"
#include "python/marks/interpreter.h"
#include "support/text.h"

enum {
    /* A stack that is too deep keeps so many of its outermost frames, which tell whose program it
     * is, and loses its middle. */
    OUTERMOST_FRAMES = 8,
    INNERMOST_FRAMES = PZ_MAX_SAMPLED_FRAMES - OUTERMOST_FRAMES,
    MAX_FRAMES_WALKED = 1024,

    MAX_FILE_BYTES = 1024,
    MAX_FUNCTION_BYTES = 256,
};

/* Both are atomic. */
static struct {
    bool is_on;
    unsigned reader_count; /* the threads that are reading their stacks now */
} stacks;

/* A frame that is being set up, or that the interpreter has added, is at no line of the program. */
static bool is_at_line(const pz_py_frame *frame)
{
    if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT || !PyCode_Check(pz_frame_code(frame)))
        return false;
    return pz_frame_is_resumable(frame) ||
           pz_instruction_index(frame) >= pz_frame_code(frame)->_co_firsttraceable;
}

/* Returns that frame or else its nearest caller that is at a line, or NULL. */
static const pz_py_frame *nearest_at_line(const pz_py_frame *frame)
{
    while (frame && !is_at_line(frame))
        frame = frame->previous;
    return frame;
}

/* A code object's address may be used again for another, so a place is known by what is in it.
 * These objects keep their hashes. Going by the type skips a subclass's, which could be Python. */
static uint64_t hash_of(const PyCodeObject *code, int instruction)
{
    const uint64_t parts[] = {
        (uint64_t)PyUnicode_Type.tp_hash(code->co_filename),
        (uint64_t)PyUnicode_Type.tp_hash(code->co_qualname),
        (uint64_t)code->co_firstlineno << 32 | (uint32_t)instruction,
        (uint64_t)PyBytes_Type.tp_hash(code->co_linetable),
    };
    return pz_checksum(parts, pz_length(parts), 0);
}

/* Writes as much of the string as fits, and returns the new end. */
static char *append_string(char *end, size_t max_bytes, PyObject *string)
{
    const char *last = end + max_bytes - PZ_MAX_UTF8_BYTES;
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(string) && end <= last; at++)
        end = pz_append_utf8(end, PyUnicode_READ_CHAR(string, at));
    return end;
}

static PZ_NOINLINE uint32_t add_frame(uint64_t hash, PyCodeObject *code, int instruction)
{
    char text[MAX_FILE_BYTES + 1 + MAX_FUNCTION_BYTES];
    char *end = append_string(text, MAX_FILE_BYTES, code->co_filename);
    *end++ = '\0';
    end = append_string(end, MAX_FUNCTION_BYTES, code->co_qualname);
    /* PyCode_Addr2Line() would lock the code object on a free-threaded Python. */
    int line, end_line, column, end_column;
    PyCode_Addr2Location(code, instruction * PZ_INSTRUCTION_BYTES, &line, &column, &end_line,
                         &end_column);
    struct pz_text file_and_function = {text, (size_t)(end - text)};
    return pz_private_add_frame(hash, file_and_function, (uint32_t)pz_max(line, 0));
}

static uint32_t id_of(const pz_py_frame *frame)
{
    PyCodeObject *code = pz_frame_code(frame);
    int instruction = pz_instruction_index(frame);
    uint64_t hash = hash_of(code, instruction);
    uint32_t id = pz_private_find_frame(hash);
    return id ? id : add_frame(hash, code, instruction);
}

/* Returns the first of the outermost frames that are kept, of that one and its callers. If they are
 * too far away, it returns NULL. */
static const pz_py_frame *skip_middle(const pz_py_frame *frame)
{
    const pz_py_frame *first_kept = frame;
    for (int walked = 0; frame; walked++) {
        if (walked == MAX_FRAMES_WALKED)
            return NULL;
        if (walked >= OUTERMOST_FRAMES)
            first_kept = nearest_at_line(first_kept->previous);
        frame = nearest_at_line(frame->previous);
    }
    return first_kept;
}

/* A stack with a frame missing could lead to the wrong line, so it is then left out whole. */
static size_t read_frames(const PyThreadState *state, uint32_t *ids)
{
    size_t depth = 0;
    const pz_py_frame *frame = nearest_at_line(pz_frame(state));
    while (frame) {
        ids[depth] = id_of(frame);
        if (!ids[depth])
            return 0;
        depth++;
        frame = nearest_at_line(frame->previous);
        if (depth == INNERMOST_FRAMES)
            frame = skip_middle(frame);
    }
    return depth;
}

static size_t read_stack(uint32_t ids[PZ_MAX_SAMPLED_FRAMES])
{
    __atomic_fetch_add(&stacks.reader_count, 1, __ATOMIC_SEQ_CST);
    bool is_on = __atomic_load_n(&stacks.is_on, __ATOMIC_SEQ_CST);
    const PyThreadState *state = is_on ? PyGILState_GetThisThreadState() : NULL;
    size_t depth = state ? read_frames(state, ids) : 0;
    __atomic_fetch_sub(&stacks.reader_count, 1, __ATOMIC_SEQ_CST);
    return depth;
}

static void forget_other_threads(void) { pz_store(&stacks.reader_count, 0); }
static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_other_threads); }

PyObject *pz_py_read_allocation_stacks(PyObject *Py_UNUSED(module), PyObject *is_on)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    __atomic_store_n(&stacks.is_on, is_on == Py_True, __ATOMIC_SEQ_CST);
    pz_private_set_stack_reader(is_on == Py_True ? read_stack : NULL);
    /* As Python ends, it frees the frames of daemon threads that may still be running C code. */
    while (is_on != Py_True && __atomic_load_n(&stacks.reader_count, __ATOMIC_SEQ_CST))
        sched_yield();
    Py_RETURN_NONE;
}

bool pz_running_code_names(const char *name)
{
    const pz_py_frame *frame = nearest_at_line(pz_frame(pz_thread_state()));
    PyObject *names = frame ? pz_frame_code(frame)->co_names : NULL;
    for (Py_ssize_t at = 0; names && at < PyTuple_GET_SIZE(names); at++)
        if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, at), name) == 0)
            return true;
    return false;
}

#endif
