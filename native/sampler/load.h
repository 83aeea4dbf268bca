/* Whether the CPU time that the sampler takes is time that something else wants. */
#ifndef PZ_SAMPLER_LOAD_H
#define PZ_SAMPLER_LOAD_H

#include <stdbool.h>
#include <stdint.h>

void pz_load_start(void);

/* True if the CPUs that the sampler may use are hardly idle, or if a cgroup's quota has lately run
 * out. The answer may be a fifth of a second old. */
bool pz_load_is_short_of_cpus(int64_t now_ns);

#endif
