/* Makes a smaller copy of a file of samples, on a thread of its own. The copy has the newest
 * samples, and those of the slowest calls and of the calls that are still open. */
#ifndef PZ_SAMPLER_RETENTION_H
#define PZ_SAMPLER_RETENTION_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct pz_retention {
    /* These are the caller's to fill in. */
    int from_fd;
    uint64_t from_bytes; /* A generation ends here, and what follows is left out. */
    uint32_t generation; /* for the copy's sections */
    int to_fd;
    uint64_t max_bytes; /* of the copy, with the room for its header, which is left blank */
    pid_t pid, own_pid; /* of the process, whose calls are read */

    /* These are the result. */
    int error;
    uint64_t to_bytes;

    pthread_t thread;
    bool is_done, is_cancelled;
};

/* Returns 0 or an errno. */
int pz_retention_start(struct pz_retention *retention);

/* Returns true if the result is ready, after which there is no thread any more. */
bool pz_retention_poll(struct pz_retention *retention);

/* Stops the thread and waits for it, which takes no longer than one block or section does. */
void pz_retention_cancel(struct pz_retention *retention);

#endif
