/* Why the kernel does not let the sampler read a process. */
#ifndef PZ_SAMPLER_REFUSALS_H
#define PZ_SAMPLER_REFUSALS_H

#include <sys/types.h>

/* Returns a sentence with the cause and the narrowest fix. */
const char *pz_describe_refusal(pid_t pid);

#endif
