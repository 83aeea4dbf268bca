/* What a Python process tells the sampler about its interpreter. The process fills this in from its
 * own headers, so the sampler needs no symbols and no table for each version. It is never stored.
 */
#ifndef PZ_FORMAT_PYTHON_LAYOUT_H
#define PZ_FORMAT_PYTHON_LAYOUT_H

#include <stdint.h>

/* Change this whenever the struct changes: the sampler may come from another installation. */
#define PZ_PYTHON_LAYOUT_MAGIC 0x31306f79616c7a70u

/* Every offset and size is less than this, so the sampler can read into buffers of fixed size. */
enum { PZ_PYTHON_MAX_OFFSET = 504 };

/* These are offsets in bytes. One that is marked optional is 0 where the version lacks it. A `size`
 * covers all the fields before it. */
struct pz_python_offsets {
    struct {
        uint16_t type, length, body; /* `body` is the first field after PyObject_HEAD. */
    } object;
    struct {
        uint16_t next, id, ident, tid, context, context_version, chunk, top;
        uint16_t frame; /* of the running frame, or of the _PyCFrame that points to it */
        uint16_t size;
    } thread;
    struct {
        uint16_t frame;
    } cframe;
    struct {
        uint16_t root_frame; /* where the outermost frame lies in a data stack's first chunk */
    } chunk;
    struct {
        uint16_t code, previous, instruction, owner;
        uint16_t stack_count, stack_pointer; /* A version has one of these two. */
        uint16_t bytecode_index;             /* optional */
        uint16_t locals;
    } frame;
    struct {
        uint16_t flags, file, name, first_line, lines, handlers, local_count, stack_size,
            first_traceable;
        uint16_t version, bytecode_copies; /* optional */
        uint16_t bytecode;
    } code;
    struct {
        uint16_t state, frame;
        uint16_t slots_above_awaited; /* a count */
    } generator;
    struct {
        uint16_t length, state, ascii_data, compact_data;
    } string;
    struct {
        uint16_t data;
    } bytes;
    struct {
        uint16_t name;
    } type;
    struct {
        uint16_t definition, self;
    } builtin;
    struct {
        uint16_t definition;
    } descriptor;
    struct {
        uint16_t self;
    } method;
};

struct pz_python_layout {
    uint64_t magic;
    char refusal[256]; /* If this is not empty, it says why nothing below may be used. */

    uint64_t threads; /* the address of the next thread's id, which the newest thread follows */
    struct {
        uint64_t start, end;
        uint64_t holder; /* the address of its last holder, which an int follows: 1 if it is held */
    } gil;
    uint64_t code_type, string_type;
    uint64_t reference_flags; /* the bits of a frame's reference that are not part of the address */
    uint32_t async_flags;     /* the flags of code that can await */

    /* Masks for a string's state. `kind_unit` is the lowest bit of the size of a character. */
    uint32_t is_ascii, is_compact, kind_unit;

    /* Values of a frame's owner. A shim is a frame that the interpreter adds where C calls Python.
     */
    uint8_t owned_by_thread, owned_by_generator, first_shim_owner, last_shim_owner;

    /* Values of a generator's state. The last two are equal where the state does not tell a `yield`
     * from an `await`. */
    int8_t executing, yielded, awaiting;

    uint8_t has_cframes, has_parking_lot;
    uint8_t return_opcodes[6]; /* The unused ones repeat the first. */

    struct pz_python_offsets offsets;
    char directory[1024]; /* the working directory as the layout was made, or empty */
};

#endif
