/* The rule by which calls are sampled: threshold sampling, with a fixed draw for each call.
 *
 * A call is in the sample if its draw is at most its *chance*, and it then stands for 1/chance
 * calls. Since the draw never changes, a stricter rule keeps a subset of what a looser one kept. So
 * samples can be thinned and merged, and the calls whose draws are at most the rate are a plain
 * uniform sample. perfzone/recording/sampling.py has the same rule for NumPy.
 */
#ifndef PZ_REPLAY_SAMPLING_H
#define PZ_REPLAY_SAMPLING_H

#include <stdbool.h>
#include <stdint.h>

struct pz_sampling_rule {
    double rate;         /* the chance of the quickest call */
    double threshold_ns; /* a call this long is always in; above 0, and may be infinite */
};

/* A number in (0, 1] that is as good as random. The mixing is that of SplitMix64. */
static inline double pz_draw(uint64_t call_id, uint64_t start_ns)
{
    uint64_t bits = call_id * 0x9e3779b97f4a7c15u + start_ns;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return (double)(int64_t)((bits >> 11) + 1) * 0x1p-53;
}

static inline double pz_chance(struct pz_sampling_rule rule, double duration_ns)
{
    double by_duration = duration_ns / rule.threshold_ns;
    if (by_duration >= 1 || rule.rate >= 1)
        return 1;
    return by_duration > rule.rate ? by_duration : rule.rate;
}

static inline bool pz_is_sampled(struct pz_sampling_rule rule, double draw, double duration_ns)
{
    return draw <= pz_chance(rule, duration_ns);
}

#endif
