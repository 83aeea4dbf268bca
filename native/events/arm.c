/* Translates generic events as the kernel's drivers/perf/arm_pmuv3.c does. See arm.h. */

#include "events/arm.h"

#include "events/sources.h"

/* Of two rows for one generic event, the first that a PMU lists is used. */
static const struct {
    const char *generic, *listed;
} names[] = {
    {"cycles", "cpu_cycles"},
    {"instructions", "inst_retired"},
    {"cache-references", "l1d_cache"},
    {"cache-misses", "l1d_cache_refill"},
    {"branches", "br_retired"},
    {"branches", "pc_write_retired"},
    {"branch-misses", "br_mis_pred"},
    {"bus-cycles", "bus_cycles"},
    {"stalled-cycles-frontend", "stall_frontend"},
    {"stalled-cycles-backend", "stall_backend"},
    {"L1-dcache-loads", "l1d_cache"},
    {"L1-dcache-load-misses", "l1d_cache_refill"},
    {"L1-icache-loads", "l1i_cache"},
    {"L1-icache-load-misses", "l1i_cache_refill"},
    {"LLC-loads", "ll_cache_rd"},
    {"LLC-load-misses", "ll_cache_miss_rd"},
    {"dTLB-loads", "l1d_tlb"},
    {"dTLB-load-misses", "l1d_tlb_refill"},
    {"iTLB-loads", "l1i_tlb"},
    {"iTLB-load-misses", "l1i_tlb_refill"},
    {"branch-loads", "br_pred"},
    {"branch-load-misses", "br_mis_pred"},
};

static bool is_encoding_of(const struct pz_encoding *encoding, const char *generic_name)
{
    struct pz_event generic = {0};
    return pz_find_generic(&generic, generic_name) && generic.encodings[0].type == encoding->type &&
           generic.encodings[0].config[0] == (uint32_t)encoding->config[0];
}

bool pz_translate_for_arm(struct pz_encoding *encoding, const struct pz_pmu *pmu)
{
    for (size_t at = 0; at < pz_length(names); at++) {
        struct pz_event own = {0};
        if (is_encoding_of(encoding, names[at].generic) &&
            pz_find_listed_by(&own, pmu->name, names[at].listed)) {
            *encoding = own.encodings[0];
            return true;
        }
    }
    return false;
}
