/* A private copy of the blocks that hold the last frames of the history. It is taken while the
 * other threads go on recording, and is what raw frames are read from and what is saved. */
#ifndef PZ_RECORD_RECENT_H
#define PZ_RECORD_RECENT_H

#include <limits.h>

#include "record/buffer/history.h"

/* The blocks are pointers to their words. An event block has only those that its `used` counts. */
struct pz_recent {
    struct pz_vector frames;      /* pz_frame, with no cells; all are finished */
    struct pz_vector events;      /* in order of serial. Only the copies have an ordinal. */
    struct pz_vector definitions; /* the first has the file's header */
    struct pz_catalog catalog;
    struct pz_history_clearing cleared;
    struct pz_file_progress progress;
    char file_name[NAME_MAX + 1]; /* empty in memory */
    const char *problem;          /* why there are no frames, or fewer than were asked for */
};

/* Takes the newest `last` finished frames. It holds the lock once to copy what the threads have in
 * their blocks, and then for one block of the file at a time. Returns false if memory runs out.
 * Call pz_recent_free whatever it returns. */
bool pz_recent_take(struct pz_recent *recent, size_t last);
void pz_recent_free(struct pz_recent *recent);

static inline struct pz_block pz_recent_block(const struct pz_recent *recent, size_t at)
{
    const struct pz_block_header *header = pz_vector_at(&recent->events, void *, at);
    return (struct pz_block){header->serial, (const uint64_t *)header, header->used};
}

#endif
