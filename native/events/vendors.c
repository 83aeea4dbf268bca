/* Knows how each vendor's names begin. See vendors.h. */

#include "events/vendors.h"

#include <string.h>

#include "events/cpu.h"
#include "events/zen.h"
#include "support/text.h"

/* Each beginning ends in a space. A colon in it stands for a colon, a dot or the end of the name.
 * No tracepoint of the kernel's may begin like any of these. */
static const char intel_beginnings[] =
    "agu_bypass arith: assists: avx: baclears: br_inst_ br_misp_ core_power: core_reject "
    "core_snoop cpl_cycles cpu_clk_ cycle_activity cycles_div decode: decode_restriction dl1: "
    "dsb2mite_ dsb_fill dtlb_load_ dtlb_store_ ept: exe: exe_activity fetch_stall fp_arith "
    "fp_assist fp_comp_ops frontend_retired hle_retired hw_interrupts hw_pre_req icache: "
    "icache_16b icache_64b icache_data icache_tag idi_misc idq: idq_ ild_stall inst_decoded "
    "inst_retired instruction_retired insts_written_ int_misc int_vec_ issue_slots_ itlb: "
    "itlb_misses l1d: l1d_blocks l1d_pend_ l2_demand l2_lines_ l2_reject l2_request: l2_requests "
    "l2_rqsts l2_store_ l2_trans l3_lat_cache last_level_cache_ lbr_inserts ld_blocks ld_head "
    "load_hit_ lock_cycles longest_lat_ lsd: machine_clears mem_bound_ mem_inst_ mem_load "
    "mem_scheduler mem_store_ mem_trans_ mem_uop memory_activity memory_disambiguation "
    "misalign_mem_ misc2_retired misc_retired mispredicted_branch_ move_elimination ms_decoded "
    "no_alloc_cycles ocr: offcore_ other_assists page_walk partial_rat_ recycleq rehabq "
    "resource_stalls rob_misc_ rs: rs_empty rs_events rtm_retired serialization: simd_fp_ sq_misc "
    "sw_prefetch tlb_access tlb_flush: topdown:b topdown:memory topdown:slots topdown_ tx_exec "
    "tx_mem unc_ unhalted_ uops_ xq: ";

/* perf starts the names of AMD's events with a unit of the core, such as LS for loads and stores.
 */
static const char amd_beginnings[] = "bp_ de_ ex_ ic_ ls_ op_cache packed_int_ sse_avx_ ";

/* Any vendor's names may begin so. */
static const char common_beginnings[] = "fp_ l2_ l3_ ";

static const char arm_beginnings[] =
    "ase_spec br_immed_ br_indirect_ br_mis_pred br_pred br_retired br_return_ bus_access dp_spec "
    "dtlb_walk exc_return exc_taken inst_retired inst_spec itlb_walk l1d_cache l1d_tlb l1i_cache "
    "l1i_tlb l2d_cache l2d_tlb l3d_cache ld_retired ld_spec ll_cache mem_access op_retired op_spec "
    "st_retired st_spec stall_backend stall_frontend stall_slot sve_ vfp_spec ";

static bool has_beginning(const char *spelling, const char *beginnings)
{
    for (const char *at = beginnings; *at; at = strchr(at, ' ') + 1)
        if (!strncasecmp(spelling, at, strcspn(at, " ")))
            return true;
    return false;
}

/* libpfm4's names may start with PMU::. */
static const char *without_pmu(const char *name)
{
    const char *colons = strstr(name, "::");
    return colons ? colons + 2 : name;
}

/* Returns a bit for each vendor that spells its events so. */
static unsigned vendors_of(const char *name)
{
    name = without_pmu(name);
    if (pz_is_zen_event(name))
        return PZ_AMD;
    char spelling[PZ_LABEL_BYTES];
    pz_set_text(spelling, "%s:", name);
    spelling[strcspn(spelling, ":.")] = ':';
    unsigned vendors = (has_beginning(spelling, intel_beginnings) ? PZ_INTEL : 0) |
                       (has_beginning(spelling, amd_beginnings) ? PZ_AMD : 0) |
                       (has_beginning(spelling, arm_beginnings) ? PZ_ARM : 0);
    if (!vendors && has_beginning(spelling, common_beginnings))
        return PZ_INTEL | PZ_AMD | PZ_ARM;
    return vendors;
}

bool pz_is_spelled_by_a_vendor(const char *name) { return vendors_of(name) != 0; }

static const char *name_of_first(unsigned vendors)
{
    if (vendors & PZ_INTEL)
        return "Intel";
    return vendors & PZ_AMD ? "AMD" : "Arm";
}

bool pz_find_foreign(struct pz_event *event, const char *name)
{
    struct pz_cpu cpu = pz_this_cpu();
    unsigned vendors = vendors_of(name);
    unsigned zens = cpu.zen ? pz_zens_with(without_pmu(name)) : 0;
    char whose[64] = "";
    if (vendors && !(vendors & cpu.vendor)) {
        pz_set_text(whose, "%s's CPUs", name_of_first(vendors));
    } else if (zens && !(zens >> cpu.zen & 1)) {
        for (int generation = 1; generation <= PZ_NEWEST_ZEN; generation++)
            if (zens >> generation & 1)
                pz_add_text(whose, "%sZen %d", *whose ? " and " : "", generation);
    } else {
        return false;
    }
    pz_set_text(event->name, "%s", name);
    pz_set_text(event->problem,
                "it is an event of %s, and this CPU is %s; `perfzone events` lists its own", whose,
                cpu.name);
    return true;
}

bool pz_advise_on_unknown(char advice[PZ_PROBLEM_BYTES], const char *name)
{
    struct pz_cpu cpu = pz_this_cpu();
    *advice = '\0';
    if (!(vendors_of(name) & cpu.vendor)) {
        pz_append(advice, PZ_PROBLEM_BYTES, "`perfzone events` lists them");
        return false;
    }
    if (cpu.zen)
        pz_append(
            advice, PZ_PROBLEM_BYTES,
            "it may be another CPU's, or need a %s that knows this CPU (%s). `perfzone events "
            "zen` lists the names that need nothing installed, with their codes",
            strstr(name, "::") ? "libpfm4" : "perf", cpu.name);
    else
        pz_append(advice, PZ_PROBLEM_BYTES,
                  "it may be another CPU's, or need a libpfm4 or perf that knows this CPU (%s). "
                  "`perfzone events` lists its events",
                  cpu.name);
    return true;
}
