/* The table through which a Python process tells the sampler of its tasks that have an open call.
 * It is in the process's memory and in no file, so it may change from one release to the next.
 *
 * A task is a chain of coroutines or a greenlet, and its *root* is its outermost frame. The sampler
 * reads the table with no lock, and the table holds no references. So an entry may be torn, or
 * point at what has been freed. That does no harm: a task's samples count only within its calls,
 * and for as long as one of those is open, the task is alive and its entry is whole.
 */
#ifndef PZ_FORMAT_TASK_TABLE_H
#define PZ_FORMAT_TASK_TABLE_H

#include <stdbool.h>
#include <stdint.h>

enum pz_task_flag {
    PZ_TASK_STEPS_ARE_SEEN = 1, /* It cannot run without its entry's serial changing. */
    PZ_TASK_IS_MAIN_GREENLET = 2,
};

struct pz_task_entry {
    uint64_t root;
    uint64_t greenlet; /* 0 for a chain of coroutines */
    uint64_t context;  /* its contextvars.Context, or 0 */
    uint32_t tid;
    uint32_t serial; /* changes whenever the task is seen to have run */
    uint32_t flags;  /* pz_task_flag */
    uint32_t holds;  /* The entry goes when this falls to 0. */
};

/* What the sampler needs to know of this Python, beyond what it does to read stacks. */
struct pz_task_layout {
    uint64_t frame_type, float_type;
    uint64_t zero, one; /* The small integers lie in an array. */

    uint32_t object_bytes; /* of the header that every object has */

    /* Each of these is the offset of a field. */
    uint32_t object_type, float_value, frame_of_object;
    uint32_t frame_previous, frame_owner, frame_locals;

    /* A coroutine's state lies so many bytes before its frame, and has this value in a step. */
    uint32_t state_before_frame;
    int32_t executing;

    uint32_t last_real_owner; /* A frame with a higher owner is the interpreter's own. */
};

struct pz_task_table {
    uint64_t entries; /* the address of the first */
    uint64_t count;
    struct pz_task_layout layout;
};

/* A task's number comes from the address of its root, so the sampler can number a running task from
 * its stack alone. It is odd for coroutines and even for a greenlet, and is never 0. */
static inline uint32_t pz_task_number(uint64_t root, bool is_coroutine)
{
    enum { SMALLEST_EVEN = 2 };
    uint32_t number = (uint32_t)(root / 8) << 1;
    if (is_coroutine)
        return number + 1;
    return number ? number : SMALLEST_EVEN;
}

static inline bool pz_task_is_coroutine(uint32_t number) { return number & 1; }

#endif
