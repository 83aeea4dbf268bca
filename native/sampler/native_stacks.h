/* The native frames of a sample, which go below its Python frames. */
#ifndef PZ_SAMPLER_NATIVE_STACKS_H
#define PZ_SAMPLER_NATIVE_STACKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"
#include "sampler/waits.h"

struct pz_samples_file;

/* What is kept about one process. Open it anew after an exec. */
struct pz_native;

/* What the sampler knows of a thread at one tick. */
struct pz_native_request {
    pid_t tid;
    const struct pz_wait *wait;
    pz_stack_id python_stack; /* 0 if the thread has no Python frames */
    bool is_same_instruction; /* Its innermost Python frame is where it was at the last tick. */
};

/* Returns NULL if memory runs out. If native frames cannot be had, the file gets a note of why. */
struct pz_native *pz_native_open(pid_t pid, struct pz_samples_file *file);

/* Returns the Python stack with the thread's native frames below it, or unchanged if it has none
 * that are certain. Call it at each tick for each thread that is runnable or has run. */
pz_stack_id pz_native_stack(struct pz_native *native, const struct pz_native_request *request);

/* Releases what is kept for a thread that has ended. */
void pz_native_forget_thread(struct pz_native *native, pid_t tid);

/* Accepts NULL. */
void pz_native_close(struct pz_native *native);

#endif
