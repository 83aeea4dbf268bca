/* Stands in for the readers that have no body yet, so that the sampler links. */
#include "sampler/holders.h"
#include "sampler/tasks.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))

WEAK struct pz_tasks *pz_tasks_open(pid_t pid, uint64_t table, struct pz_python *python,
                                    struct pz_samples_file *file)
{
    return NULL;
}
WEAK void pz_tasks_close(struct pz_tasks *tasks) {}
WEAK void pz_tasks_running(struct pz_tasks *tasks, struct pz_sample_record *sample,
                           const struct pz_python_stack *stack)
{
}
WEAK void pz_tasks_sample(struct pz_tasks *tasks) {}
