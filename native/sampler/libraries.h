/* The executable mappings of another process: which library an instruction lies in. */
#ifndef PZ_SAMPLER_LIBRARIES_H
#define PZ_SAMPLER_LIBRARIES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "sampler/frame_rules.h"
#include "support/vector.h"

struct pz_mapping {
    uint64_t start, end, offset;
    char *path;
    bool is_libc;
    bool is_usable;               /* The path leads the sampler to the very file that is mapped. */
    struct pz_frame_rules *rules; /* NULL if it has none */
    int64_t checked_ns;           /* when it was last seen to be mapped still, or 0 */
};

/* Start from {.pid = ...}. */
struct pz_libraries {
    pid_t pid;
    struct pz_vector mappings; /* of struct pz_mapping, by address */
    bool is_stale;             /* A search has found that the mappings may have changed. */
    int64_t next_reading_ns;
};

/* Reads the mappings anew if a search has found them wanting. That ends the life of every pointer
 * to one. Returns false if there is no need, or it is too soon after the last time. */
bool pz_libraries_refresh(struct pz_libraries *libraries);

/* Returns NULL for an address in no library, such as that of code made at run time. */
const struct pz_mapping *pz_library_at(struct pz_libraries *libraries, uint64_t address);

void pz_libraries_free(struct pz_libraries *libraries);

#endif
