/* The control file, through which `perfzone ctl` pauses and resumes every process of a run.
 *
 * It has a line for each *switch*, with the time of the wall clock at which that takes effect. The
 * time is a little ahead when the line is written, so that all processes can switch together. The
 * file is read and never mapped, because anybody may truncate it.
 */
#ifndef PZ_FORMAT_CONTROL_H
#define PZ_FORMAT_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

#define PZ_CONTROL_NAME "perfzone.control"

/* These are the keys of its lines, and of the properties in which a process repeats them. */
#define PZ_PAUSED_KEY "paused"
#define PZ_RESUMED_KEY "resumed"

/* How often the file is read, on a local disk and on a shared one. session/control.py puts each
 * switch further ahead than this. */
enum { PZ_CONTROL_INTERVAL_NS = 100000000, PZ_SHARED_CONTROL_INTERVAL_NS = 1000000000 };

struct pz_switch {
    int64_t wall_ns; /* 0 for none */
    bool pauses;
};

/* What a reader knows of the file. Start from {0}. */
struct pz_control {
    struct pz_switch latest; /* of those that have taken effect */
    int64_t next_wall_ns;    /* when the next one will, or 0 */
    bool is_held;            /* `perfzone attach` has its lock on the byte below. */
    uint64_t held_byte;      /* The reader sets this, if it wants to know. */
};

/* Reads the file in that directory, which may be relative to `base_fd`. Returns 0 or an errno. The
 * latest switch stays as it was unless the file has one. */
int pz_control_read(struct pz_control *control, int base_fd, const char *directory);

/* How long to wait before reading again, if that would otherwise be `interval_ns`. */
int64_t pz_control_wait_ns(const struct pz_control *control, int64_t interval_ns);

/* Pauses the recording from now on, unless it has ever been switched. Returns 0 or an errno. */
int pz_control_begin_paused(const char *directory);

#endif
