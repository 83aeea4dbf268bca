/* The file of one process's samples on disk: it is made, appended to, and replaced by a smaller one
 * whenever it nears its share of the size limit. */
#ifndef PZ_SAMPLER_STORE_H
#define PZ_SAMPLER_STORE_H

#include <limits.h>

#include "format/samples.h"
#include "sampler/retention.h"

struct pz_store {
    /* The caller fills these in, apart from the checksums and the status's size and flags. */
    struct pz_samples_header header;
    char directory[PATH_MAX];
    char run_id[256];
    pid_t pid;
    uint64_t max_bytes;

    int fd;            /* -1 while there is no file */
    int draft_fd;      /* -1 unless the smaller file is being made */
    bool is_crowded;   /* a section was refused for want of room */
    int polls_to_wait; /* before the smaller file is tried again, after a failure */
    char path[PATH_MAX], draft_path[PATH_MAX];
    struct pz_retention retention;
};

/* Names the file, once the header's identity has been filled in. */
void pz_store_init(struct pz_store *store);

/* Makes the file, unless it is there. Returns false if it cannot, as when the directory has been
 * removed or is another run's. */
bool pz_store_create(struct pz_store *store);

/* Lets go of a file that somebody has removed, and returns true if so. */
bool pz_store_notice_removal(struct pz_store *store);

/* Returns false, and leaves the file as it was, if the section cannot be written or has no room. */
bool pz_store_append(struct pz_store *store, const void *section, size_t bytes);

/* Rewrites the header. */
void pz_store_update(struct pz_store *store);

/* Whether it is time for pz_store_begin_shrinking(). */
bool pz_store_is_nearly_full(const struct pz_store *store);

/* Starts making the smaller file. The last section must have been the end of `generation`. */
void pz_store_begin_shrinking(struct pz_store *store, uint32_t generation);

/* Puts the smaller file in place, if it is ready. */
void pz_store_poll(struct pz_store *store);

/* Gives up the smaller file, and with it the room that is set aside for that. To be called before
 * the last section. */
void pz_store_stop_shrinking(struct pz_store *store);

void pz_store_close(struct pz_store *store);

#endif
