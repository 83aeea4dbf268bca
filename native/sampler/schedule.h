/* When the sampler ticks, and on which CPU, so that the program hardly notices it. */
#ifndef PZ_SAMPLER_SCHEDULE_H
#define PZ_SAMPLER_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

/* One reading of all the threads. Times are on the sampler's CLOCK_MONOTONIC. */
struct pz_tick {
    int64_t at_ns;
    int64_t previous_ns; /* when the tick before it was */
    uint32_t weight_ns;  /* the time that it stands for */
    bool follows_gap;    /* The sampler has been stopped or starved, and has missed some time. */
    int cpu;             /* the one that the sampler is on */
    bool has_displaced;  /* A thread was seen to have lost that CPU to the sampler. */
};

/* `rate` is in ticks a second, or is 0 for one that adapts. */
void pz_schedule_start(uint64_t rate);

/* Starts the intervals afresh, after a time with nothing to sample. */
void pz_schedule_resume(int64_t now_ns);

int64_t pz_schedule_next_ns(void);
struct pz_tick pz_schedule_begin_tick(int64_t now_ns);

/* The CPU time that this tick has taken so far, with its waking up. */
uint32_t pz_schedule_tick_cost_ns(void);

void pz_schedule_end_tick(const struct pz_tick *tick);

#endif
