/* What the sampler was started with. */
#ifndef PZ_SAMPLER_RUN_H
#define PZ_SAMPLER_RUN_H

#include <stdint.h>
#include <sys/types.h>

struct pz_run {
    const char *directory;
    const char *run_id;
    uint64_t max_bytes;
    uint64_t rate; /* ticks a second, or 0 to adapt */
    uint64_t flush_ms;
    int64_t start_ns;
    int64_t warm_at_ns; /* --skip-start leaves the time before this unsampled. */
    pid_t owner;        /* the process that started the sampler */
};

#endif
