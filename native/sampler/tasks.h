/* Says which task each sample is of, and samples the tasks that are suspended. A task is a chain of
 * coroutines, as under asyncio or Trio, or a greenlet. */
#ifndef PZ_SAMPLER_TASKS_H
#define PZ_SAMPLER_TASKS_H

#include "sampler/python_stacks.h"

struct pz_tasks;

/* `table` is the address that the process gave as it enrolled, or 0 if it has given none yet.
 * Returns NULL if memory runs out. */
struct pz_tasks *pz_tasks_open(pid_t pid, uint64_t table, struct pz_python *python,
                               struct pz_samples_file *file);

void pz_tasks_set_table(struct pz_tasks *tasks, uint64_t table);

/* Accepts NULL. */
void pz_tasks_close(struct pz_tasks *tasks);

/* Call this for each sample of a Python thread, when all else in it is filled in and before it is
 * written. It sets `task` and `loop_depth`. The stack's `at_ns` must be the sample's time. */
void pz_tasks_running(struct pz_tasks *tasks, struct pz_sample_record *sample,
                      const struct pz_python_stack *stack);

/* Call this at the end of each tick. It adds a PZ_WAITING_AWAIT sample for some or all of the
 * suspended tasks that have an open call, on the threads that were sampled in this tick. */
void pz_tasks_sample(struct pz_tasks *tasks);

#endif
