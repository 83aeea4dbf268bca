/* Searches the bytecode of a `with` block for `yield` and `await`, and caches the answer. The
 * bytecode and its exception table are private to CPython, so review this for each new version. */

#include "python/marks/suspensions.h"

#include "python/marks/execution_context.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/marker.h"
#include "python/marks/tasks.h"
#include "python/marks/text.h"

enum suspension_flag { YIELDS = 1, AWAITS = 2 };

#if PZ_PUBLIC_API_ONLY

/* With no reading of bytecode, a block may hold whatever its kind of function can. */
static unsigned suspensions_in_block(const pz_py_frame *frame)
{
    if (!pz_frame_is_async(frame))
        return YIELDS;
    return pz_code_flags(pz_frame_code(frame)) & CO_ASYNC_GENERATOR ? AWAITS | YIELDS : AWAITS;
}

#else

#include <opcode.h>

enum { MAX_CACHED_BLOCKS = 65536, MAX_NESTED_HANDLERS = 256 };

/* Each byte of a number in the exception table has six bits of it, and a flag if more follow. */
enum { VARINT_BITS = 6, VARINT_MASK = 0x3f, VARINT_CONTINUES = 0x40 };

/* One unit of bytecode. The exception table counts in these. */
struct code_unit {
    unsigned char opcode;
    unsigned char argument;
};

/* A `with` block whose bytecode has been read. */
struct block {
    uint64_t hash;
    const void *instruction; /* the one that enters the block */
    PyCodeObject *code;      /* a reference, so that no other code comes to have this address */
    unsigned suspensions;    /* of enum suspension_flag */
};

static struct pz_set known_blocks;

/* Reads one number of the exception table, and moves `*at` past it. */
static int read_varint(const unsigned char **at, const unsigned char *end)
{
    unsigned number = 0;
    while (*at < end) {
        unsigned byte = **at;
        ++*at;
        number = number << VARINT_BITS | (byte & VARINT_MASK);
        if (!(byte & VARINT_CONTINUES))
            break;
    }
    return (int)number;
}

/* Returns the instruction to which an exception at this one goes, or -1. The table is described in
 * CPython's InternalDocs/exception_handling.md. */
static int handler_of(const PyCodeObject *code, int instruction)
{
    const unsigned char *at = (const unsigned char *)PyBytes_AS_STRING(code->co_exceptiontable);
    const unsigned char *end = at + PyBytes_GET_SIZE(code->co_exceptiontable);
    while (at < end) {
        int start = read_varint(&at, end);
        int size = read_varint(&at, end);
        int target = read_varint(&at, end);
        read_varint(&at, end); /* The stack depth is of no use here. */
        if (start <= instruction && instruction < start + size)
            return target;
    }
    return -1;
}

/* An instruction is in a block if an exception there would in the end reach the block's handler. */
static bool is_in_block(const PyCodeObject *code, int instruction, int block_handler)
{
    for (int nesting = 0; nesting < MAX_NESTED_HANDLERS && instruction >= 0; nesting++) {
        instruction = handler_of(code, instruction);
        if (instruction == block_handler)
            return true;
    }
    return false;
}

/* Returns the suspension flags of the block that the instruction `entry` enters. If the bytecode
 * cannot be had, it assumes both. */
static unsigned find_suspensions(PyCodeObject *code, int entry)
{
    PyObject *bytecode = PyCode_GetCode(code);
    if (!bytecode)
        return YIELDS | AWAITS;
    const struct code_unit *units = (const void *)PyBytes_AS_STRING(bytecode);
    int count = (int)((size_t)PyBytes_GET_SIZE(bytecode) / sizeof *units);

    /* In 3.12 a frame that has called another is at the last cache of its instruction. */
    while (entry > 0 && units[entry].opcode == CACHE)
        entry--;
    int body = entry + 1;
    while (body < count && units[body].opcode == CACHE)
        body++;
    /* An `async with` enters by an await, which jumps to the body or to an END_SEND before it. */
    if (units[entry].opcode == SEND)
        body += units[entry].argument + (PY_VERSION_HEX >= 0x030c0000 ? 1 : 0);
    int handler = handler_of(code, body);

    unsigned found = 0;
    for (int at = 0; at + 1 < count; at++) {
        if (units[at].opcode != YIELD_VALUE || !is_in_block(code, at, handler))
            continue;
        enum pz_yield_kind kind = units[at + 1].argument & PZ_YIELD_KIND_MASK;
        if (pz_suspension_of(code, kind) == PZ_AWAITS)
            found |= AWAITS;
        else
            found |= YIELDS;
    }
    Py_DECREF(bytecode);
    return found;
}

static bool block_matches(const void *item, const void *instruction)
{
    return ((const struct block *)item)->instruction == instruction;
}

/* Returns the suspension flags of the block that the frame is entering. */
static unsigned suspensions_in_block(const pz_py_frame *frame)
{
    const void *instruction = pz_frame_instruction(frame);
    uint64_t hash = pz_hash_address(instruction);
    const struct block *known = pz_set_find(&known_blocks, hash, block_matches, instruction);
    if (known)
        return known->suspensions;

    struct pz_overhead overhead = pz_private_overhead_begin();
    PyCodeObject *code = pz_frame_code(frame);
    unsigned found = find_suspensions(code, pz_instruction_index(frame));
    struct block block = {hash, instruction, code, found};
    if (pz_cache_add_copy(&known_blocks, &block, sizeof block, MAX_CACHED_BLOCKS))
        Py_INCREF(code);
    pz_discard_error();
    pz_private_overhead_end(overhead);
    return found;
}

#endif

static bool is_enter_method(const pz_py_frame *frame)
{
    PyObject *name = pz_code_name(pz_frame_code(frame));
    bool is_enter = PyUnicode_CompareWithASCIIString(name, "__enter__") == 0 ||
                    PyUnicode_CompareWithASCIIString(name, "__aenter__") == 0;
    Py_DECREF(name);
    return is_enter;
}

/* Whether the frame is a marked function's, whose every step is seen (steps.h). */
static bool is_marked(const pz_py_frame *frame) { return pz_last_marker(pz_frame_code(frame)); }

/* Whether an `await` reaches a marked function, as it suspends the chain of coroutines from `frame`
 * outwards. */
static bool await_is_watched(const pz_py_frame *frame)
{
    for (; frame && pz_frame_is_resumable(frame); frame = pz_caller(frame))
        if (is_marked(frame))
            return true;
    return false;
}

/* Whether the frame, which is entering a block, may `yield` unseen before it leaves that. */
static bool yields_unseen(const pz_py_frame *frame)
{
    if (!frame || !pz_frame_is_resumable(frame) || is_marked(frame))
        return false;
    if (pz_code_flags(pz_frame_code(frame)) & CO_COROUTINE ||
        !(suspensions_in_block(frame) & YIELDS))
        return false;
    /* A generator that contextlib runs is meant to stay open around its caller's block. */
    const pz_py_frame *driver = pz_caller(frame);
    return !driver || !is_enter_method(driver) || yields_unseen(pz_caller(driver));
}

/* An asyncio task leaves its context whenever it waits, so a hook or the next probe will know. */
static bool awaits_unseen(const pz_py_frame *frame)
{
    pz_ensure_context_synced(pz_thread_state());
    return !pz_is_in_task_step() && !is_marked(frame) && suspensions_in_block(frame) & AWAITS &&
           !await_is_watched(pz_caller(frame));
}

enum pz_watching pz_watching_of_block(const pz_py_frame *frame)
{
    enum pz_watching watching = PZ_WATCHED;
    if (yields_unseen(frame))
        watching = PZ_MAY_YIELD_UNSEEN;
    else if (awaits_unseen(frame))
        watching = PZ_MAY_AWAIT_UNSEEN;
#if PZ_PUBLIC_API_ONLY
    if (watching != PZ_WATCHED)
        pz_warn_of_shortfall(PZ_CANNOT_SEE_BLOCK);
#endif
    return watching;
}
