/* One thread's default counters: task-clock, page-faults and context-switches. */
#ifndef PZ_DEFAULTS_H
#define PZ_DEFAULTS_H

#include "counters/ring.h"
#include "events/event.h"
#include "format/format.h"
#include "support/compiler.h"

enum pz_default_event { PZ_TASK_CLOCK, PZ_PAGE_FAULTS, PZ_CONTEXT_SWITCHES, PZ_DEFAULT_EVENTS };

extern const char *const pz_default_event_names[PZ_DEFAULT_EVENTS];

/* Which of them an event is, under whatever spelling, or PZ_DEFAULT_EVENTS. */
enum pz_default_event pz_default_event_of(const struct pz_event *event);

/* Running totals in a ring's units, whatever the source. */
struct pz_reading {
    uint64_t totals[PZ_RING_KINDS];
};

struct pz_counters {
    /* While each watched word equals its `seen`, nothing has happened that an edge must record:
     * no fault, no switch, and therefore no change of CPU. */
    const uint32_t *watched[PZ_RING_KINDS];
    uint32_t seen[PZ_RING_KINDS];
    bool watchable; /* if not, every edge must take a reading */

    uint8_t sources[PZ_DEFAULT_EVENTS];
    const uint64_t *heads[PZ_RING_KINDS];
    struct pz_reading accounted; /* what has been recorded, or set aside as the recorder's own */

    int64_t cpu_ns;           /* the thread's CPU clock, when last read */
    int64_t cpu_read_at_ns;   /* and the time of that reading */
    int64_t unrung_switches;  /* by which getrusage is ahead of the ring */
    struct pz_share switches; /* at that reading: the involuntary ones, or the ring's head */
};

/* Opens the cheapest source that works. With `wanted` false it watches only the CPU number.
 * Returns 0, or the errno for which perf could not be used. */
int pz_counters_open(struct pz_counters *counters, bool wanted);

/* May be called from another thread; see pz_ring_disarm. */
void pz_counters_disarm(const struct pz_counters *counters);

/* A forked child has no rings to unmap, and something else may now stand at their addresses. */
void pz_counters_close(struct pz_counters *counters, bool forked);

struct pz_reading pz_counters_read(const struct pz_counters *counters);

/* Marks everything up to `reading` as dealt with. */
void pz_counters_account(struct pz_counters *counters, struct pz_reading reading);

/* What has happened but is not yet dealt with. */
struct pz_reading pz_counters_pending(const struct pz_counters *counters);

/* Sets aside all but `pending`, which is left to be recorded. */
void pz_counters_disown(struct pz_counters *counters, struct pz_reading pending);

/* Reads the CPU clock and returns how long the thread was off the CPU since `previous_probe_ns`. */
int64_t pz_counters_off_cpu_ns(struct pz_counters *counters, int64_t now_ns,
                               int64_t previous_probe_ns, bool switched);

/* How much of the time that that has just returned was spent waiting for a CPU. */
int64_t pz_counters_preempted_ns(struct pz_counters *counters, int64_t off_cpu_ns);

/* Whether the ring has missed a switch since this was last asked. Makes a system call. */
bool pz_counters_were_disabled(struct pz_counters *counters);

PZ_INLINE uint32_t pz_counters_moved(const struct pz_counters *counters, enum pz_ring_kind kind)
{
    return pz_load(counters->watched[kind]) ^ counters->seen[kind];
}

#endif
