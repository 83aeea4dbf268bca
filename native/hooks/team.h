/* The program's OpenMP threads, through whichever run time it has loaded. With none, it has one. */
#ifndef PZ_TEAM_H
#define PZ_TEAM_H

#include <stddef.h>

enum { PZ_MOST_TEAM_THREADS = 1024 };

/* How many the next parallel region would have. This is what looks for the run time. */
size_t pz_team_size(void);

/* The calling thread's number, below the most. */
size_t pz_team_member(void);

/* Runs a function on each of them; inside a parallel region or after a fork, on the caller alone.
 */
void pz_team_run(void (*function)(void *), void *argument);

#endif
