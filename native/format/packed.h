/* The packed form of a finished file, in which a block takes only the room that its records need.
 */
#ifndef PZ_PACKED_H
#define PZ_PACKED_H

#include <stdbool.h>

#include "format/format.h"

struct pz_packed_prefix {
    struct pz_file_header header;
    struct pz_packed_index index;
};

/* Packs a file's blocks where they stand, and fills in what is to go before them. `blocks` is from
 * 1 to PZ_MAX_PACKED_BLOCKS. Returns how many bytes of them are left. */
size_t pz_pack(uint64_t *words, size_t blocks, struct pz_packed_prefix *prefix);

bool pz_packed_index_is_valid(const struct pz_packed_index *index);

/* Where a block starts in the file, in bytes. For one past the last, it is the file's size. */
uint64_t pz_packed_offset(const struct pz_packed_index *index, uint64_t block);

#endif
