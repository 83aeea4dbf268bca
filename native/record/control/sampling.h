/* The library's dealings with the stack sampler, which is another process. */
#ifndef PZ_RECORD_SAMPLING_H
#define PZ_RECORD_SAMPLING_H

#include <stdbool.h>

#include "support/compiler.h"

/* Enrols a C program as it loads the library. A Python enrols itself. */
void pz_sampling_load(void);

/* To be called whenever the process has changed PZ_SAMPLER_VARIABLE. */
PZ_EXPORT void pz_private_refresh_sampler(void);

/* Whether the process has been given a sampler. This is one load. */
PZ_EXPORT bool pz_private_is_sampled(void);

/* Tells this sampler and any later one where the table of tasks is. */
PZ_EXPORT void pz_private_enrol_tasks(const void *table);

#endif
