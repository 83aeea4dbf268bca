/* One thread's default counters: task-clock, page-faults and context-switches.
 *
 * Faults and switches come from perf rings (ring.h), or from getrusage where those do not work.
 * Task-clock is the elapsed time less the time off the CPU, which the thread's CPU clock shows.
 */
#ifndef PZ_DEFAULTS_H
#define PZ_DEFAULTS_H

#include "counters/ring.h"
#include "events/event.h"
#include "format/format.h"
#include "support/compiler.h"

enum pz_default_event { PZ_TASK_CLOCK, PZ_PAGE_FAULTS, PZ_CONTEXT_SWITCHES, PZ_DEFAULT_EVENTS };

extern const char *const pz_default_event_names[PZ_DEFAULT_EVENTS];

/* Which default event this is, under whatever spelling, or PZ_DEFAULT_EVENTS if it is none. */
enum pz_default_event pz_default_event_of(const struct pz_event *event);

/* Running totals of faults and switches. Whatever their source, they are in the units of a ring's
 * head: divide by pz_ring_stride to get a count. */
struct pz_reading {
    uint64_t totals[PZ_RING_KINDS];
    uint64_t preemptions; /* Without rings, this is the number of involuntary switches so far. */
};

struct pz_counters {
    /* While each watched word equals its `seen`, nothing has happened that a probe must record:
     * no fault, no switch, and therefore no change of CPU. */
    const uint32_t *watched[PZ_RING_KINDS];
    uint32_t seen[PZ_RING_KINDS];
    bool watchable; /* If this is false, the words miss some of that, or all. */

    /* Without rings, these two are from the thread's rseq area, or NULL if it has none. */
    const uint32_t *cpu_word;
    uint32_t *preemption_word; /* This is then watched for switches. */
    bool shows_sleeps;         /* Before Linux 6.19, every switch changes that word. */

    uint8_t sources[PZ_DEFAULT_EVENTS];   /* each an enum pz_source */
    const uint64_t *heads[PZ_RING_KINDS]; /* NULL without rings */
    struct pz_reading accounted; /* what has been recorded, or discarded as the recorder's own */

    int64_t cpu_ns;               /* the thread's CPU clock, when last read */
    int64_t cpu_read_at_ns;       /* the time of that reading */
    int64_t switches_not_in_ring; /* how far getrusage's count is ahead of the ring's */
    /* Where pz_counters_preempted_ns left off. With rings, `whole` is the switch ring's head.
     * Without them, these are the involuntary switches out of all switches. */
    struct pz_share switches;
};

/* Opens the cheapest source that works. With `wanted` false it watches only the CPU number.
 * Returns 0, or the errno for which perf could not be used. */
int pz_counters_open(struct pz_counters *counters, bool wanted);

/* Stops the rings but leaves their heads readable, so another thread may call it. */
void pz_counters_disarm(const struct pz_counters *counters);

/* Unmaps the rings, unless `forked`: a forked child does not inherit them, and something else may
 * now stand at their addresses. */
void pz_counters_close(struct pz_counters *counters, bool forked);

struct pz_reading pz_counters_read(const struct pz_counters *counters);

/* Has the preemption word, if there is one, show the next switch. Call it before reading. */
void pz_counters_arm(struct pz_counters *counters);

/* How many faults or switches `reading` has that are not yet accounted for. */
static inline uint64_t pz_counters_increase(const struct pz_counters *counters,
                                            struct pz_reading reading, enum pz_ring_kind kind)
{
    return (reading.totals[kind] - counters->accounted.totals[kind]) / pz_ring_stride(kind);
}

/* Marks everything up to `reading` as accounted for. */
void pz_counters_account(struct pz_counters *counters, struct pz_reading reading);

/* Returns the part of `reading` that is not yet accounted for. */
struct pz_reading pz_counters_pending(const struct pz_counters *counters,
                                      struct pz_reading reading);

/* Discards all up to `reading`, except `pending`, which is left to be recorded. */
void pz_counters_discard_except(struct pz_counters *counters, struct pz_reading reading,
                                struct pz_reading pending);

/* Reads the CPU clock and returns how long the thread was off the CPU since `previous_probe_ns`. */
int64_t pz_counters_off_cpu_ns(struct pz_counters *counters, int64_t now_ns,
                               int64_t previous_probe_ns, bool switched);

/* Whether the thread has surely been off the CPU for longer than `ns` since pz_counters_off_cpu_ns
 * last read the CPU clock. It makes a system call. */
bool pz_counters_lost_more_than(const struct pz_counters *counters, int64_t now_ns, int64_t ns);

/* Whether the thread has left the CPU willingly since pz_counters_preempted_ns was last called. It
 * is only for counters without rings, and makes a system call. */
bool pz_counters_have_slept(const struct pz_counters *counters);

/* Given what pz_counters_off_cpu_ns has just returned, returns the part of it that did not follow
 * the thread's going to sleep. Without rings, that goes by the numbers of switches of each kind. */
int64_t pz_counters_preempted_ns(struct pz_counters *counters, int64_t off_cpu_ns);

/* Whether the ring has missed a switch since this was last asked. It makes a system call. */
bool pz_counters_were_disabled(struct pz_counters *counters);

/* Nonzero if that watched word has changed since pz_counters_account. */
PZ_INLINE uint32_t pz_counters_moved(const struct pz_counters *counters, enum pz_ring_kind kind)
{
    return pz_load(counters->watched[kind]) ^ counters->seen[kind];
}

#endif
