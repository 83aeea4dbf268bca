/* Reads the stack of one suspended task: a chain of coroutines, or a greenlet. */
#ifndef PZ_SAMPLER_TASK_STACKS_H
#define PZ_SAMPLER_TASK_STACKS_H

#include "format/task_table.h"
#include "sampler/python_stacks.h"

struct pz_task_reader {
    pid_t pid;
    struct pz_python *python;
    struct pz_samples_file *file;
    struct pz_task_layout layout;
    size_t top_frame_word; /* where a greenlet's state has its frame, or 0 until that is found */
    size_t frames_read;    /* in all, as a measure of the cost */
};

struct pz_task_stack {
    pz_stack_id stack;
    int64_t sleep_ns;     /* the time for which it has asked its library to sleep, or -1 */
    uint64_t future;      /* the address of the asyncio.Future that it awaits, or 0 */
    uint64_t fingerprint; /* of a greenlet's frames, or 0 */
};

/* `stack` is all zero, or else has an earlier reading of the same task whose id is still valid.
 * Returns false if the task is not suspended, or moved as it was read. */
bool pz_read_task_stack(struct pz_task_reader *reader, const struct pz_task_entry *task,
                        struct pz_task_stack *stack);

/* Whether the coroutine that owns that frame is in the middle of a step. */
bool pz_coroutine_is_executing(const struct pz_task_reader *reader, uint64_t frame);

/* Whether a future that a task awaits is done, so that the task is ready to go on. */
bool pz_future_is_done(const struct pz_task_reader *reader, uint64_t future);

/* Whether the innermost frame of a stack is that function's, in a file whose path ends so. */
bool pz_stack_is_in(const struct pz_samples_file *file, pz_stack_id stack, const char *path_end,
                    const char *function);

#endif
