/* Gives CLOCK_MONOTONIC for the price of reading the CPU's cycle counter.
 *
 * Each thread anchors the counter to a real reading of the clock, and extrapolates from that by
 * multiplication for a short while only. So neither a rough rate nor a counter that jumps can go
 * far wrong, and a recording holds nothing but nanoseconds.
 */
#ifndef PZ_RECORD_CLOCK_H
#define PZ_RECORD_CLOCK_H

#include "support/system.h"

/* The counter and the clock at one instant. */
struct pz_anchor {
    uint64_t ticks;
    int64_t ns;
};

/* One thread's clock. */
struct pz_clock {
    struct pz_anchor anchor;
    uint64_t rate;             /* nanoseconds a tick, times 2^32; 0 if the counter is not trusted */
    uint64_t proposed_rate;    /* the rate last measured, whether or not it was accepted */
    struct pz_anchor rated_at; /* where that measurement ended, and the next one starts */
};

/* Decides whether to use the counter, and measures its rate. Call it once, before the rest. */
void pz_clock_calibrate(void);

/* The name that the recording gives for its clock. */
const char *pz_clock_name(void);

void pz_clock_init(struct pz_clock *clock);

/* Takes a real reading, anchors the clock to it, and returns it. */
int64_t pz_clock_anchor(struct pz_clock *clock);

/* How many ticks make `ns`, which must be under a second. It is 0 if the counter is not in use. */
uint64_t pz_clock_ticks_in(const struct pz_clock *clock, int64_t ns);

/* The time so many ticks after the anchor. The product overflows after a few seconds. */
PZ_INLINE int64_t pz_clock_after(const struct pz_clock *clock, uint64_t ticks_since_anchor)
{
    return clock->anchor.ns + (int64_t)(ticks_since_anchor * clock->rate >> 32);
}

/* As pz_clock_after. It is slower, but works for any length of time and without the counter. */
PZ_INLINE int64_t pz_clock_long_after(const struct pz_clock *clock, uint64_t ticks_since_anchor)
{
    if (pz_unlikely(!clock->rate))
        return pz_system_monotonic_ns();
    return clock->anchor.ns + (int64_t)((__uint128_t)ticks_since_anchor * clock->rate >> 32);
}

#endif
