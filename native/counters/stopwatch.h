/* Counts a plan's events from a start to a stop, with no recording. Start from {.plan = plan}. */
#ifndef PZ_STOPWATCH_H
#define PZ_STOPWATCH_H

#include "counters/meter.h"

enum { PZ_DUMMY_VALUE = 42 };

struct pz_stopwatch {
    const struct pz_plan *plan;
    struct pz_meter meter;
    struct pz_meter ended; /* its sources and errors, as of the last reading */
    struct pz_counts_so_far counts;
    bool open, running, started;
    pid_t tid; /* that opened it */
    uint64_t forks;
    int64_t start_ns, elapsed_ns;
};

struct pz_stopped_count {
    uint64_t raw, running_ns, lost_ns;
    enum pz_source source;
    char problem[PZ_PROBLEM_BYTES]; /* empty unless it is missing */
};

void pz_stopwatch_start(struct pz_stopwatch *stopwatch);
void pz_stopwatch_catch_up(struct pz_stopwatch *stopwatch);
void pz_stopwatch_stop(struct pz_stopwatch *stopwatch);

/* Releases the counters. The counts stay, and it can be started again. */
void pz_stopwatch_close(struct pz_stopwatch *stopwatch);

struct pz_stopped_count pz_stopwatch_count(const struct pz_stopwatch *stopwatch, uint32_t event);

/* The count, scaled up for the time that it waited for the PMU; or -1 if there is none. */
int64_t pz_stopped_value(const struct pz_stopped_count *count);

#endif
