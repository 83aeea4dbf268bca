/* This process's place in a parallel job, from what its launcher left in the environment. */
#ifndef PZ_LAUNCHER_H
#define PZ_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

struct pz_launcher {
    int64_t rank;  /* or -1 */
    int64_t ranks; /* or 0 */
    char job[128]; /* the same in all ranks, and fit for a file's name; or empty */
    bool by_hand;  /* RANK and WORLD_SIZE are not torchrun's, so the program may have set them. */
};

struct pz_launcher pz_find_launcher(void);

enum { PZ_TASK_BYTES = 384 };

/* What tells one attempt of a job from another with the same name. An empty text says nothing. */
struct pz_attempt {
    char requeues[16]; /* how often Slurm has requeued the batch job */
    char of_job[48];   /* the same in all ranks */
    char of_node[24];  /* the same in all ranks of `node` */
    int64_t node;
    /* Names the task: the process that the launcher started for this rank, with its descendants. A
     * process passes it on in _PERFZONE_TASK, for the sake of those that outlive their parents. */
    char task[PZ_TASK_BYTES];
};

/* The launcher must have a job. */
struct pz_attempt pz_find_attempt(const struct pz_launcher *launcher);

#endif
