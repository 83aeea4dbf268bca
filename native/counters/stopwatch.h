/* Counts a plan's events from a start to a stop, with no recording. Initialise a stopwatch as
 * {.plan = plan}. */
#ifndef PZ_STOPWATCH_H
#define PZ_STOPWATCH_H

#include "counters/meter.h"

/* What an event of PZ_FAMILY_DUMMY always reads. */
enum { PZ_DUMMY_VALUE = 42 };

struct pz_stopwatch {
    const struct pz_plan *plan;
    struct pz_meter meter;
    /* A copy of the meter at its last reading, whose sources and errors outlast its closing. */
    struct pz_meter meter_at_reading;
    struct pz_counts_so_far counts;
    bool open, running, started;
    bool shared;         /* See pz_stopwatch_share. */
    pid_t tid;           /* the thread that opened the meter */
    uint64_t fork_count; /* This differs from the process's count in a forked child. */
    int64_t start_ns, elapsed_ns;
};

/* One event's result. */
struct pz_stopped_count {
    int64_t value;   /* scaled up for the time that it waited for the PMU; -1 if it is missing */
    double coverage; /* the share of the time in which it had a counter; 0 if it is missing */
    uint64_t running_ns, lost_ns; /* the time that its group had the PMU, and waited for it */
    enum pz_source source;
    char problem[PZ_PROBLEM_BYTES]; /* empty unless the count is missing */
};

/* Counts from 0. */
void pz_stopwatch_start(struct pz_stopwatch *stopwatch);

/* Brings the counts and the elapsed time up to date, if it is running. */
void pz_stopwatch_catch_up(struct pz_stopwatch *stopwatch);

void pz_stopwatch_stop(struct pz_stopwatch *stopwatch);

/* Releases the counters. The counts stay, and it can be started again. */
void pz_stopwatch_close(struct pz_stopwatch *stopwatch);

/* The result for the plan's event of that index, as of the last stop or catch-up. */
struct pz_stopped_count pz_stopwatch_count(const struct pz_stopwatch *stopwatch, uint32_t event);

/* Counts from 0 again, and returns a descriptor through which others may reset and disable all of
 * the events. Returns -1 if it is not running, or if no one descriptor governs them all. */
int pz_stopwatch_share(struct pz_stopwatch *stopwatch);

#endif
