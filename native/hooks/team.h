/* The program's OpenMP threads, through whichever run time it has loaded. A program
 * without OpenMP counts as a team of one. */
#ifndef PZ_TEAM_H
#define PZ_TEAM_H

#include <stddef.h>

enum { PZ_MOST_TEAM_THREADS = 1024 };

/* How many threads the next parallel region would have. Only this looks for the run time. */
size_t pz_team_size(void);

/* The calling thread's number, which is below PZ_MOST_TEAM_THREADS. */
size_t pz_team_member(void);

/* Runs a function on each thread of the team. Inside a parallel region or after a fork, it runs on
 * the caller alone. */
void pz_team_run(void (*function)(void *), void *argument);

#endif
