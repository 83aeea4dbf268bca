/* This process's place in a parallel job, from what its launcher left in the environment. */
#ifndef PZ_LAUNCHER_H
#define PZ_LAUNCHER_H

#include <stdint.h>

struct pz_launcher {
    int64_t rank;  /* or -1 */
    int64_t ranks; /* or 0 */
    char job[128]; /* the same in all ranks, and fit for a file's name; or empty */
};

struct pz_launcher pz_find_launcher(void);

#endif
