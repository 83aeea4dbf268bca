/* Stands in for the readers that have no body yet, so that the sampler links. */
#include "sampler/holders.h"
#include "sampler/native_stacks.h"
#include "sampler/tasks.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))

WEAK struct pz_python *pz_python_open(pid_t pid, uint64_t layout, struct pz_samples_file *file,
                                      const char **reason)
{
    *reason = "this build cannot read Python's stacks";
    return NULL;
}
WEAK void pz_python_close(struct pz_python *python) {}
WEAK void pz_python_refresh_threads(struct pz_python *python) {}
WEAK bool pz_python_has_thread(const struct pz_python *python, pid_t tid) { return false; }
WEAK bool pz_python_read_stack(struct pz_python *python, pid_t tid, struct pz_python_stack *out)
{
    return false;
}
WEAK struct pz_futex_wait pz_examine_futex(pid_t pid, struct pz_python *python, pid_t waiter_tid,
                                           uint64_t futex_address)
{
    return (struct pz_futex_wait){.waiting = PZ_WAITING_LOCK};
}
WEAK struct pz_native *pz_native_open(pid_t pid, struct pz_samples_file *file) { return NULL; }
WEAK pz_stack_id pz_native_stack(struct pz_native *native, const struct pz_native_request *request)
{
    return request->python_stack;
}
WEAK void pz_native_forget_thread(struct pz_native *native, pid_t tid) {}
WEAK void pz_native_close(struct pz_native *native) {}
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
