/* The memory through which one block of the file is written. */
#ifndef PZ_RECORD_BLOCK_BUFFER_H
#define PZ_RECORD_BLOCK_BUFFER_H

#include <stdint.h>

/* This is a shared mapping of the block, or private memory where such a mapping is not safe.
 * storage/file.h makes, flushes and releases them. */
struct pz_block_buffer {
    uint64_t *words; /* NULL if there is no block */
    uint32_t number; /* the block's position in the file */
};

#endif
