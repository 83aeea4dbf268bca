/* CLOCK_MONOTONIC for the price of reading the CPU's counter.
 *
 * Each thread anchors the counter to a real reading, and extends that by multiplication for a
 * short while only. So neither a rough rate nor a counter that jumps can go far wrong, and a
 * recording holds nothing but nanoseconds.
 */
#ifndef PZ_RECORD_CLOCK_H
#define PZ_RECORD_CLOCK_H

#include "support/system.h"

struct pz_anchor {
    uint64_t ticks;
    int64_t ns;
};

struct pz_clock {
    struct pz_anchor anchor;
    uint64_t rate; /* nanoseconds a tick, times 2^32; 0 where the counter is not trusted */
    uint64_t proposed_rate;
    struct pz_anchor rated_at;
};

/* Decides whether to use the counter, and measures its rate. Call once, before the rest. */
void pz_clock_calibrate(void);

/* What the recording names as its clock. */
const char *pz_clock_name(void);

void pz_clock_init(struct pz_clock *clock);

/* Takes a real reading, anchors the clock to it, and returns it. */
int64_t pz_clock_anchor(struct pz_clock *clock);

/* How many ticks make `ns`, which is under a second; 0 if the counter is not in use. */
uint64_t pz_clock_ticks_in(const struct pz_clock *clock, int64_t ns);

PZ_INLINE int64_t pz_clock_after(const struct pz_clock *clock, uint64_t ticks_since_anchor)
{
    return clock->anchor.ns + (int64_t)(ticks_since_anchor * clock->rate >> 32);
}

/* Slower, but good for any length of time, and where the counter is not in use. */
PZ_INLINE int64_t pz_clock_long_after(const struct pz_clock *clock, uint64_t ticks_since_anchor)
{
    if (pz_unlikely(!clock->rate))
        return pz_system_monotonic_ns();
    return clock->anchor.ns + (int64_t)((__uint128_t)ticks_since_anchor * clock->rate >> 32);
}

#endif
