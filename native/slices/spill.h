/* A run of bytes that only grows. Its last few megabytes are in memory, and the rest is in a
 * temporary file that has no name. Start from {0}. */
#ifndef PZ_SPILL_H
#define PZ_SPILL_H

#include <stdint.h>

#include "support/vector.h"

struct pz_spill {
    struct pz_vector tail; /* the bytes from `filed` on */
    uint64_t filed;        /* how many bytes are in the file */
    int fd;
    const char *directory; /* the file's, or NULL while there is no file */
    int error;             /* the errno with which the file failed, or 0 */
};

/* These return false on failure. Unless `error` is then set, memory has run out. What is written or
 * read must lie within one piece that was reserved. */
bool pz_spill_reserve(struct pz_spill *spill, size_t size, uint64_t *offset);
bool pz_spill_write(struct pz_spill *spill, uint64_t offset, const void *bytes, size_t size);
bool pz_spill_read(struct pz_spill *spill, uint64_t offset, void *bytes, size_t size);

void pz_spill_free(struct pz_spill *spill);

#endif
