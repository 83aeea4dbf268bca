/* The native frames of a sample, which go below its Python frames. */
#ifndef PZ_SAMPLER_NATIVE_STACKS_H
#define PZ_SAMPLER_NATIVE_STACKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"
#include "sampler/python_stacks.h"
#include "sampler/waits.h"

struct pz_samples_file;

/* What is kept about one process. Open it anew after an exec. */
struct pz_native;

/* What the sampler has just seen of a runnable thread. */
struct pz_runnable {
    pid_t tid;
    struct pz_python *python;            /* NULL if the process has no Python */
    const struct pz_python_stack *stack; /* with the id 0 if the thread has no Python frames */
    bool is_on_a_cpu;                    /* If it is running, it does so beside the sampler. */
    int64_t clock_offset_ns;             /* the process's clock less the sampler's */
};

/* Returns NULL if memory runs out. If native frames cannot be had, the file gets a note of why. */
struct pz_native *pz_native_open(pid_t pid, struct pz_samples_file *file);

/* Returns the Python stack with a blocked thread's native frames below it. The caller must then
 * check that the thread has not run since its wait was read. This sets the wait's `is_pending` if a
 * later call may find more. */
pz_stack_id pz_native_blocked_stack(struct pz_native *native, struct pz_wait *wait,
                                    const struct pz_python_stack *stack);

/* Takes the place of pz_samples_add() for a runnable thread, and adds its native frames. This may
 * take 0.2 ms. A thread without Python gets fewer and heavier samples, each of them a tick late. */
void pz_native_add_runnable(struct pz_native *native, const struct pz_runnable *runnable,
                            const struct pz_sample_record *sample);

/* Call this at the end of each tick, before the file is flushed. */
void pz_native_end_tick(struct pz_native *native);

/* Releases what is kept for a thread that has ended. */
void pz_native_forget_thread(struct pz_native *native, pid_t tid);

/* Accepts NULL. The file must still be open. */
void pz_native_close(struct pz_native *native);

#endif
