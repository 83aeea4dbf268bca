/* The half of the reader that finds a file's blocks. Only reader.c uses it.
 *
 * A thread writes to its *home* block. When that is full, the recorder seals it, writes a *copy*
 * elsewhere in the file, and starts the home block again under a new serial.
 */
#ifndef PZ_BLOCK_LIST_H
#define PZ_BLOCK_LIST_H

#include "replay/reader.h"

/* Reads from the start of a block. What lies past the end of the file reads as zeros. Returns
 * false, with errno set, on failure. */
bool pz_reader_read(const struct pz_reader *reader, uint32_t block, void *into, size_t bytes);

/* Fills in the entries, the snapshot and the catalog of a reader whose header has been read.
 * Returns false, with errno set, on failure. */
bool pz_reader_list_blocks(struct pz_reader *reader);

/* The first record of the reader's snapshot, or NULL if there is none. */
const struct pz_snapshot_record *pz_reader_snapshot_record(const struct pz_reader *reader);

#endif
