/* One open perf event.
 *
 * Its descriptor is moved up, out of the program's way, and a quarter of the program's limit is
 * always left free. The program may still close it and reuse the number, so it is checked before
 * anything but a read.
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
    pid_t pid;    /* 0: the caller; -1: everything on `cpu` */
    int cpu;      /* or -1 for any */
    bool threads; /* all of the process's, old and new; of another process, its new children too */
    bool on_exec; /* counting begins when it calls exec */
};

#define PZ_CALLING_THREAD ((struct pz_target){.cpu = -1})

struct pz_handle {
    int fd; /* 0 when closed */
    uint64_t id;
};

struct perf_event_attr pz_attributes(const struct pz_encoding *encoding, enum pz_mode modes,
                                     const struct pz_target *target);

/* Returns 0 or an errno. A leader is given no `leader`, and starts disabled. */
int pz_handle_open(struct pz_handle *handle, struct perf_event_attr attr, pid_t tid, int cpu,
                   const struct pz_handle *leader);

/* Of a leader, and so of its group. */
bool pz_handle_enable(const struct pz_handle *handle, bool enabled);

void pz_handle_close(struct pz_handle *handle);

/* Opens an event and keeps only its mapping: the control page and `pages` of records, which
 * overwrite themselves. NULL, and errno, if it cannot. */
struct perf_event_mmap_page *pz_map_event(struct perf_event_attr attr, pid_t tid, int cpu,
                                          size_t pages);

/* As above, for a descriptor that stays open. */
struct perf_event_mmap_page *pz_map_descriptor(int fd, size_t pages);

size_t pz_page_bytes(void);
void pz_unmap_event(const struct perf_event_mmap_page *page, size_t pages);

#endif
