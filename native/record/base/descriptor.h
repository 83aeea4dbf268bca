/* A descriptor that the recorder keeps open. The program may close it at any time, and may even
 * open a file of its own under the same number. */
#ifndef PZ_RECORD_DESCRIPTOR_H
#define PZ_RECORD_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/stat.h>

/* Start from {0}. */
struct pz_descriptor {
    bool is_kept;
    int fd;
    dev_t device; /* These two tell whether `fd` is still the same file. */
    ino_t inode;
};

/* Takes `fd` over, under a high number if it can. */
void pz_descriptor_keep(struct pz_descriptor *descriptor, int fd);

/* Whether `status` describes the file that was kept. */
bool pz_descriptor_is_of(const struct pz_descriptor *descriptor, const struct stat *status);

/* Whether `fd` is open on the file that was kept. If so, `status` describes that. */
bool pz_descriptor_matches(const struct pz_descriptor *descriptor, int fd, struct stat *status);

/* Whether it is still ours, and its file has not been removed. */
bool pz_descriptor_is_usable(const struct pz_descriptor *descriptor);

/* Has the descriptor read `path` instead, under the same number. Returns false if it cannot, or if
 * the descriptor is no longer ours. */
bool pz_descriptor_reopen(struct pz_descriptor *descriptor, const char *path);

/* Closes it if it is still ours. */
void pz_descriptor_close(struct pz_descriptor *descriptor);

/* Whether `fd` is on a network file system. */
bool pz_is_remote(int fd);

#endif
