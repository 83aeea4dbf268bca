/* Measures the rate of the CPU's counter, and keeps each thread's clock anchored. See clock.h. */
#include "record/base/clock.h"

enum {
    CALIBRATION_NS = 200000, /* This gives the rate to about 100 ppm: 10 ns between two anchors. */
    RATE_INTERVAL_NS = 10000000, /* A thread measures the rate again after this long. */
    RATE_TOLERANCE = 200,   /* Two rates agree if they differ by less than one part in this many. */
    CLOSE_READING_NS = 500, /* A reading that takes longer was probably interrupted. */
    TRIES = 4,
};

/* The rate that each thread starts from, or 0 if the counter is not to be used. It is set once,
 * under the lock. */
static uint64_t initial_rate;

/* Reads the counter on both sides of the clock. Unless the two are within `close_ticks`, it tries
 * again, and returns the closest. */
static struct pz_anchor read_both(uint64_t close_ticks)
{
    struct pz_anchor best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int tries = 0; tries < TRIES && best_width > close_ticks; tries++) {
        uint64_t before = pz_system_ticks();
        int64_t ns = pz_system_monotonic_ns();
        uint64_t width = pz_system_ticks() - before;
        if (width <= best_width) {
            best = (struct pz_anchor){before + width / 2, ns};
            best_width = width;
        }
    }
    return best;
}

static uint64_t rate_between(struct pz_anchor from, struct pz_anchor to)
{
    if (to.ticks <= from.ticks || to.ns <= from.ns)
        return 0;
    return (uint64_t)(((__uint128_t)(to.ns - from.ns) << 32) / (to.ticks - from.ticks));
}

static bool rates_agree(uint64_t a, uint64_t b)
{
    return a && pz_max(a, b) - pz_min(a, b) < a / RATE_TOLERANCE;
}

void pz_clock_calibrate(void)
{
    initial_rate = 0;
    if (!pz_system_trusts_ticks())
        return;
    /* Two halves that agree show that the counter did not jump while it was being measured. */
    for (int tries = 0; tries < TRIES && !initial_rate; tries++) {
        struct pz_anchor anchors[3] = {read_both(0)};
        for (int half = 1; half <= 2; half++) {
            do
                anchors[half] = read_both(0);
            while (anchors[half].ns - anchors[half - 1].ns < CALIBRATION_NS / 2);
        }
        if (rates_agree(rate_between(anchors[0], anchors[1]), rate_between(anchors[1], anchors[2])))
            initial_rate = rate_between(anchors[0], anchors[2]);
    }
}

const char *pz_clock_name(void) { return initial_rate ? PZ_TICKS_NAME : "clock_gettime"; }

void pz_clock_init(struct pz_clock *clock)
{
    *clock = (struct pz_clock){.rate = initial_rate};
    pz_clock_anchor(clock);
}

/* Measures the rate again, so as to follow NTP's adjustments. A rate far from the present one
 * probably comes from a jump of the counter, and is ignored. If it comes twice running, the machine
 * has moved to another host and the rate is accepted, unless it is so far off that the counter is
 * best given up. */
static void update_rate(struct pz_clock *clock)
{
    uint64_t rate = rate_between(clock->rated_at, clock->anchor);
    bool plausible = rate > clock->rate / 2 && rate < clock->rate * 2;
    bool confirmed = rates_agree(rate, clock->rate) || rates_agree(rate, clock->proposed_rate);
    if (clock->rated_at.ns && confirmed)
        clock->rate = plausible ? rate : 0;
    clock->proposed_rate = rate;
    clock->rated_at = clock->anchor;
}

int64_t pz_clock_anchor(struct pz_clock *clock)
{
    if (!clock->rate) {
        clock->anchor.ns = pz_system_monotonic_ns();
        return clock->anchor.ns;
    }
    clock->anchor = read_both(pz_clock_ticks_in(clock, CLOSE_READING_NS));
    if (clock->anchor.ns - clock->rated_at.ns >= RATE_INTERVAL_NS)
        update_rate(clock);
    return clock->anchor.ns;
}

uint64_t pz_clock_ticks_in(const struct pz_clock *clock, int64_t ns)
{
    return clock->rate && ns > 0 ? ((uint64_t)ns << 32) / clock->rate : 0;
}
