/* Reads the Python stacks of another process while it runs. */
#ifndef PZ_SAMPLER_PYTHON_STACKS_H
#define PZ_SAMPLER_PYTHON_STACKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"

struct pz_python;
struct pz_samples_file;

/* Of a deeper stack, the innermost frames are kept, under one that stands for all the others. */
enum { PZ_PYTHON_MAX_DEPTH = 1024 };

struct pz_python_frame {
    uint64_t address;     /* of the _PyInterpreterFrame */
    uint64_t code;        /* the address of its code object */
    uint32_t instruction; /* how many code units come before the one that it is at */
    pz_stack_id stack;    /* the stack from the outermost frame down to this one */
    bool is_resumable;    /* It belongs to a generator or a coroutine. */
    bool is_async;        /* It is resumable, and can await. */
};

struct pz_python_stack {
    pz_stack_id stack; /* 0 if the thread is running no Python code */
    int64_t at_ns;     /* when it was read, on the sampler's CLOCK_MONOTONIC */
    uint64_t context;  /* the address of the thread's contextvars.Context, or 0 */
    uint64_t
        context_version; /* It changes at each step of an event loop and each greenlet switch. */

    /* These are outermost first, and are valid until the thread is read again or has ended. */
    const struct pz_python_frame *frames;
    size_t depth;

    bool is_unmoved;   /* Every frame is at the instruction at which the last read found it. */
    bool is_cut_short; /* Inner frames came or went during the read, and are left out. */

    /* An address in the C frame of the innermost evaluation loop, or 0. */
    uint64_t c_stack;

    /* This is for pz_python_is_unmoved(). `frame` is 0 if the running frame is not known. */
    struct {
        uint64_t thread, frame, code, instruction;
    } running;
};

/* `layout` is the address that the process gave as it enrolled. If its stacks cannot be read, this
 * returns NULL and points `reason` at a sentence, which is valid until the next call. */
struct pz_python *pz_python_open(pid_t pid, uint64_t layout, struct pz_samples_file *file,
                                 const char **reason);
void pz_python_close(struct pz_python *python);

/* Call this at the start of each tick. It costs one system call unless threads have changed. */
void pz_python_refresh_threads(struct pz_python *python);
bool pz_python_has_thread(const struct pz_python *python, pid_t tid);

/* Returns false if the stack was torn, so that no part of it can be trusted. */
bool pz_python_read_stack(struct pz_python *python, pid_t tid, struct pz_python_stack *out);

/* Whether the thread is now in the same frame, and at the same instruction, as when the stack was
 * read. This makes one system call and changes nothing. */
bool pz_python_is_unmoved(const struct pz_python *python, const struct pz_python_stack *stack);

/* The rest is for stacks that are on no thread. Each function adds frames below `caller`, which may
 * be 0, and returns the longer stack. It returns 0 if it does not find what it expects. */

/* Adds the frame of a suspended coroutine or generator, and those of all that it awaits. */
pz_stack_id pz_python_add_awaits(struct pz_python *python, pz_stack_id caller, uint64_t frame);

/* Adds one frame that is not running, as of a greenlet that has switched away. */
pz_stack_id pz_python_add_frame(struct pz_python *python, pz_stack_id caller, uint64_t frame);

/* Gives the frames that the last of those calls added, outermost first. */
const struct pz_python_frame *pz_python_added_frames(const struct pz_python *python, size_t *count);

/* Gives the address of the asyncio.Future that the innermost of them awaits, or 0. */
uint64_t pz_python_awaited_future(const struct pz_python *python);

#endif
