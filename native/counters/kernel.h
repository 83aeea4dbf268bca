/* The calls to the kernel that open, enable, map and close one perf event.
 *
 * An event's descriptor is moved to a high number, out of the program's way, and a quarter of the
 * program's limit is always left free. The program may still close it and reuse the number, so it
 * is checked before anything but a read.
 */
#ifndef PZ_KERNEL_H
#define PZ_KERNEL_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "events/event.h"

/* Whose events are counted. */
struct pz_target {
    pid_t pid; /* 0 for the caller, or -1 for everything on `cpu` */
    int cpu;   /* -1 for any */
    /* Count all of the process's threads, old and new. If it is another process, count its new
     * children too. */
    bool threads;
    bool on_exec; /* Counting begins when the process calls exec. */
};

#define PZ_CALLING_THREAD ((struct pz_target){.cpu = -1})

/* One open event. */
struct pz_handle {
    int fd;      /* 0 when closed */
    uint64_t id; /* the kernel's id for the event, which shows whether `fd` is still ours */
};

/* Returns what perf_event_open takes to count that event on that target, as one of a group. */
struct perf_event_attr pz_attributes(const struct pz_encoding *encoding, enum pz_mode modes,
                                     const struct pz_target *target);

/* Returns 0 or an errno. With a NULL `leader`, the event leads a new group and starts disabled. */
int pz_handle_open(struct pz_handle *handle, struct perf_event_attr attr, pid_t tid, int cpu,
                   const struct pz_handle *leader);

/* Opens an event and closes it again. Returns 0 or an errno. `leader` is as for pz_handle_open. */
int pz_try_opening(const struct pz_encoding *encoding, enum pz_mode modes,
                   const struct pz_target *target, const struct pz_handle *leader);

/* Enables or disables a leader, and so its whole group. Returns false if it cannot. */
bool pz_handle_enable(const struct pz_handle *handle, bool enabled);

/* Enables each event of a leader's group, even one that was disabled by itself, and sets their
 * counts to 0. Returns false if it cannot. */
bool pz_handle_restart_group(const struct pz_handle *leader);

void pz_handle_close(struct pz_handle *handle);

/* Opens an event and keeps only its mapping: the control page and `pages` of records, which
 * overwrite themselves. Returns NULL and sets errno if it cannot. */
struct perf_event_mmap_page *pz_map_event(struct perf_event_attr attr, pid_t tid, int cpu,
                                          size_t pages);

/* Makes the same mapping for an event that is open already, and leaves its descriptor open. */
struct perf_event_mmap_page *pz_map_descriptor(int fd, size_t pages);

size_t pz_page_bytes(void);
void pz_unmap_event(const struct perf_event_mmap_page *page, size_t pages);

#endif
