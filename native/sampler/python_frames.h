/* Follows a chain of Python frames that may be changing, and keeps the part that can be trusted. */
#ifndef PZ_SAMPLER_PYTHON_FRAMES_H
#define PZ_SAMPLER_PYTHON_FRAMES_H

#include "sampler/python_code.h"
#include "sampler/python_copies.h"
#include "sampler/python_stacks.h"
#include "sampler/python_threads.h"

/* One copy of a frame. */
struct pz_frame_view {
    uint64_t address, previous;
    struct pz_code *code; /* NULL in a frame that the interpreter adds where C calls Python */
    int32_t instruction;
    uint64_t instruction_address;
    bool is_resumable;
    int8_t state; /* of its generator */
};

/* Each Python frame may have one of the interpreter's beside it. */
enum { PZ_MAX_CHAIN = 2 * PZ_PYTHON_MAX_DEPTH + 2 };

struct pz_chain {
    struct pz_frame_view frames[PZ_MAX_CHAIN]; /* innermost first */
    size_t count;
    bool lacks_outer, lacks_inner;
    uint64_t context, context_version; /* of a thread */
    uint64_t future;                   /* that a coroutine awaits, or 0 */
};

/* The memory that pz_view_frame() needs, which begins a little before the frame. */
struct pz_span pz_frame_span(const struct pz_python *python, uint64_t frame);

/* `bytes` are those of the frame's span. Returns false if they are not a frame's. `is_new` is as
 * for pz_code_at(). */
bool pz_view_frame(struct pz_python *python, uint64_t address, const uint8_t *bytes,
                   struct pz_frame_view *view, bool *is_new);

enum pz_attempt {
    PZ_CLOSE_COPIES, /* Fail unless the stack is where the last attempt left off. */
    PZ_ANY_COPIES,   /* Follow it anywhere, though the copies are then further apart. */
    PZ_OUTER_PART,   /* Leave out its generators and coroutines, and all that they have called. */
};

/* These make one attempt, for a thread, a greenlet that has switched away, or a suspended
 * coroutine. They return NULL if the chain was torn. It lasts until the next call. */
struct pz_chain *pz_read_running_chain(struct pz_python *python, struct pz_python_thread *thread,
                                       enum pz_attempt attempt);
struct pz_chain *pz_read_parked_frame(struct pz_python *python, uint64_t address);
struct pz_chain *pz_read_awaiting_chain(struct pz_python *python, uint64_t outermost);

#endif
