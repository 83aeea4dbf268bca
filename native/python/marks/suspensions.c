#include "python/marks/suspensions.h"

#include <opcode.h>

#include "python/marks/loaded_modules.h"
#include "python/marks/steps.h"
#include "python/marks/tasks.h"
#include "python/marks/text.h"

enum suspensions { YIELDS = 1, AWAITS = 2 };
enum { MAX_BLOCKS = 65536, RESUME_AFTER_AWAIT = 3 };

struct block {
    uint64_t hash;
    const void *instruction;
    PyCodeObject *code; /* kept, so that no other code comes to have this address */
    unsigned suspensions;
};

static struct pz_set blocks;

static int read_number(const unsigned char **at, const unsigned char *end)
{
    unsigned number = 0, more = true;
    for (; more && *at < end; ++*at) {
        number = number << 6 | (**at & 63);
        more = **at & 64;
    }
    return (int)number;
}

/* Where an exception at this instruction goes, or -1. The table is described in CPython's
 * InternalDocs/exception_handling.md. */
static int handler_of(const PyCodeObject *code, int instruction)
{
    const unsigned char *at = (const unsigned char *)PyBytes_AS_STRING(code->co_exceptiontable);
    const unsigned char *end = at + PyBytes_GET_SIZE(code->co_exceptiontable);
    while (at < end) {
        int start = read_number(&at, end), size = read_number(&at, end);
        int target = read_number(&at, end);
        read_number(&at, end);
        if (start <= instruction && instruction < start + size)
            return target;
    }
    return -1;
}

/* An instruction is in the block if an exception there would in the end reach the block's handler.
 */
static bool is_under(const PyCodeObject *code, int instruction, int handler)
{
    for (int left = 256; left && instruction >= 0; left--)
        if ((instruction = handler_of(code, instruction)) == handler)
            return true;
    return false;
}

static unsigned find_suspensions(PyCodeObject *code, int entry)
{
    PyObject *bytecode = PyCode_GetCode(code);
    if (!bytecode)
        return YIELDS | AWAITS;
    const unsigned char (*ops)[2] = (const void *)PyBytes_AS_STRING(bytecode);
    int count = (int)(PyBytes_GET_SIZE(bytecode) / 2), body = entry + 1;
    while (body < count && ops[body][0] == CACHE)
        body++;
    int handler = handler_of(code, body);
    unsigned found = 0;
    for (int at = 0; at + 1 < count; at++) {
        bool awaits =
            (ops[at + 1][1] & 3) == RESUME_AFTER_AWAIT || code->co_flags & CO_ITERABLE_COROUTINE;
        if (ops[at][0] == YIELD_VALUE && is_under(code, at, handler))
            found |= awaits ? AWAITS : YIELDS;
    }
    Py_DECREF(bytecode);
    return found;
}

static bool block_matches(const void *item, const void *wanted)
{
    return ((const struct block *)item)->instruction == wanted;
}

static unsigned suspensions_in_block(const PyThreadState *state)
{
    const void *instruction = pz_instruction(state);
    uint64_t hash = pz_hash_address(instruction);
    const struct block *known = pz_set_find(&blocks, hash, block_matches, instruction);
    if (known)
        return known->suspensions;

    struct pz_overhead overhead = pz_private_overhead_begin();
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = pz_frame_code(pz_frame(state));
    unsigned found = frame ? find_suspensions(code, PyFrame_GetLasti(frame) / 2) : YIELDS | AWAITS;
    struct block *block = malloc(sizeof *block);
    if (block)
        *block = (struct block){hash, instruction, code, found};
    if (block && pz_cache_add(&blocks, block, MAX_BLOCKS))
        Py_INCREF(code);
    else
        free(block);
    pz_forgive();
    pz_private_overhead_end(overhead);
    return found;
}

/* A generator that contextlib runs is meant to stay open around its caller's block. */
static bool enters_a_context(const pz_py_frame *frame)
{
    PyObject *name = pz_frame_code(frame)->co_name;
    return !PyUnicode_CompareWithASCIIString(name, "__enter__") ||
           !PyUnicode_CompareWithASCIIString(name, "__aenter__");
}

bool pz_block_is_unwatched(const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state), *driver = pz_caller(frame);
    bool in_step = pz_is_in_step();
    if (in_step && pz_frame_code(frame)->co_flags & CO_COROUTINE)
        return false;
    unsigned found = suspensions_in_block(state);
    if (found & YIELDS && (!driver || (driver != pz_stepping_frame() && !enters_a_context(driver))))
        return true;
    if (!(found & AWAITS) || in_step)
        return false;
    while (driver && driver != pz_stepping_frame() && pz_frame_is_resumable(driver))
        driver = pz_caller(driver);
    return !driver || driver != pz_stepping_frame();
}
