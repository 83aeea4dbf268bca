/* The half of the reader that finds a file's blocks. Only reader.c uses it.
 *
 * A thread writes to its *home* block. When that is full, the recorder seals it, writes a *copy*
 * elsewhere in the file, and starts the home block again under a new serial.
 */
#ifndef PZ_BLOCK_LIST_H
#define PZ_BLOCK_LIST_H

#include "replay/reader.h"

/* One block of the file. `serial`, `ordinal` and `home` are as in its pz_block_header. */
struct pz_block_entry {
    uint64_t serial;  /* 0 marks an entry that is to be dropped */
    uint64_t ordinal; /* 0 for a home block */
    uint32_t block;   /* where it is in the file */
    uint32_t home;
    bool shared;         /* it may hold shared chunks, and so frames */
    uint64_t *live_copy; /* in memory, if a thread is still writing to the block */
};

/* Reads from the start of a block. What lies past the end of the file reads as zeros. Returns
 * false, with errno set, on failure. */
bool pz_reader_read(const struct pz_reader *reader, uint32_t block, void *into, size_t bytes);

/* Fills in the entries, the snapshot and the catalog of a reader whose header has been read.
 * Returns false, with errno set, on failure. */
bool pz_reader_list_blocks(struct pz_reader *reader);

/* The first record of the reader's snapshot, or NULL if there is none. */
const struct pz_snapshot_record *pz_reader_snapshot_record(const struct pz_reader *reader);

#endif
