/* A reader of calls that are no longer in the file that their process wrote, such as those in a
 * pack. It is *assembled* from what a reader of that file held, and fetches each block when it is
 * needed. */
#ifndef PZ_ASSEMBLY_H
#define PZ_ASSEMBLY_H

#include "replay/reader.h"

/* All but the event blocks. The fields are as in a reader. */
struct pz_parts {
    struct pz_file_header header;
    bool closed, live, damaged;
    const void *definitions, *snapshot; /* records */
    size_t definition_words, snapshot_words;
    struct pz_fetcher fetcher;
};

/* Call pz_reader_close whatever this returns. */
enum pz_read_status pz_reader_assemble(struct pz_reader *reader, const struct pz_parts *parts);

/* Blocks must be added in order of serial. The entry's `block` is what the fetcher will be given.
 * This and the next return false if memory runs out. */
bool pz_reader_add_block(struct pz_reader *reader, struct pz_block_entry entry);

/* Appends the reader's definitions as records. */
bool pz_reader_save_definitions(const struct pz_reader *reader, struct pz_vector *words);

#endif
