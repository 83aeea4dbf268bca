#include <linux/perf_event.h>
#include <string.h>

#include "events/sources.h"
#include "support/text.h"

/* Each row has perf's name and then other spellings. Its place is its config. A spelling that
 * starts with HW_ or SW_ follows PERF_COUNT_ or COUNT_. */
static const char *const hardware[] = {
    "cycles cpu-cycles cpuCycle PAPI_TOT_CYC HW_CPU_CYCLES",
    "instructions instructions-retired PAPI_TOT_INS HW_INSTRUCTIONS",
    "cache-references cacheRefs HW_CACHE_REFERENCES",
    "cache-misses cacheMiss HW_CACHE_MISSES",
    "branches branch-instructions PAPI_BR_INS HW_BRANCH_INSTRUCTIONS",
    "branch-misses branch-prediction-misses PAPI_BR_MSP HW_BRANCH_MISSES",
    "bus-cycles HW_BUS_CYCLES",
    "stalled-cycles-frontend idle-cycles-frontend HW_STALLED_CYCLES_FRONTEND",
    "stalled-cycles-backend idle-cycles-backend HW_STALLED_CYCLES_BACKEND",
    "ref-cycles PAPI_REF_CYC HW_REF_CPU_CYCLES",
};

static const char *const software[] = {
    "cpu-clock cpuClock SW_CPU_CLOCK",
    "task-clock taskClock SW_TASK_CLOCK",
    "page-faults faults SW_PAGE_FAULTS",
    "context-switches cs SW_CONTEXT_SWITCHES",
    "cpu-migrations migrations SW_CPU_MIGRATIONS",
    "minor-faults SW_PAGE_FAULTS_MIN",
    "major-faults SW_PAGE_FAULTS_MAJ",
    "alignment-faults SW_ALIGNMENT_FAULTS",
    "emulation-faults SW_EMULATION_FAULTS",
    "", /* these two count nothing */
    "",
    "cgroup-switches SW_CGROUP_SWITCHES",
};

/* A cache event is a cache, an operation and a result. */
static const struct {
    const char *perf, *constant;
} caches[] = {{"L1-dcache", "L1D"}, {"L1-icache", "L1I"}, {"LLC", "LL"},   {"dTLB", "DTLB"},
              {"iTLB", "ITLB"},     {"branch", "BPU"},    {"node", "NODE"}};

static const struct {
    const char *one, *many, *constant;
} operations[] = {{"load", "loads", "READ"},
                  {"store", "stores", "WRITE"},
                  {"prefetch", "prefetches", "PREFETCH"}};

static const struct {
    const char *perf, *others;
} cache_spellings[] = {
    {"L1-dcache-loads", "memRead PAPI_LD_INS"},
    {"L1-dcache-stores", "memWrite PAPI_SR_INS"},
    {"L1-dcache-load-misses", "l1d-cache-load-misses"},
    {"L1-dcache-store-misses", "l1d-cache-store-misses"},
    {"L1-icache-load-misses", "l1i-cache-load-misses"},
    {"dTLB-load-misses", "data-tlb-load-misses"},
    {"dTLB-store-misses", "data-tlb-store-misses"},
    {"iTLB-load-misses", "instruction-tlb-load-misses"},
};

enum { CACHE_EVENTS = pz_length(caches) * pz_length(operations) * 2 };

struct row {
    struct pz_encoding encoding;
    char spellings[256];
};

static struct row cache_row(size_t number)
{
    size_t misses = number % 2, operation = number / 2 % pz_length(operations);
    size_t cache = number / 2 / pz_length(operations);
    struct row row = {{PERF_TYPE_HW_CACHE, .config = {cache | operation << 8 | misses << 16}}, ""};
    pz_add_text(row.spellings, misses ? "%s-%s-misses" : "%s-%s", caches[cache].perf,
                misses ? operations[operation].one : operations[operation].many);
    for (size_t at = 0; at < pz_length(cache_spellings); at++)
        if (!strcmp(row.spellings, cache_spellings[at].perf))
            pz_add_text(row.spellings, " %s", cache_spellings[at].others);
    pz_add_text(row.spellings, " HW_CACHE_%s_%s_%s HW_CACHE_%s_%s%s", caches[cache].constant,
                operations[operation].constant, misses ? "MISS" : "ACCESS", caches[cache].constant,
                operations[operation].many, misses ? "_MISSES" : "");
    return row;
}

static bool row_at(struct row *row, size_t number)
{
    size_t past_hardware = number - pz_length(hardware);
    if (number < pz_length(hardware)) {
        row->encoding = (struct pz_encoding){PERF_TYPE_HARDWARE, .config = {number}};
        pz_set_text(row->spellings, "%s", hardware[number]);
    } else if (past_hardware < pz_length(software)) {
        row->encoding = (struct pz_encoding){PERF_TYPE_SOFTWARE, .config = {past_hardware}};
        pz_set_text(row->spellings, "%s", software[past_hardware]);
    } else if (past_hardware - pz_length(software) < CACHE_EVENTS) {
        *row = cache_row(past_hardware - pz_length(software));
    } else {
        return false;
    }
    return true;
}

static void take(struct pz_event *event, const struct row *row)
{
    pz_set_text(event->name, "%.*s", (int)strcspn(row->spellings, " "), row->spellings);
    pz_event_encode(event, row->encoding);
    event->any_core = true;
}

static bool has_spelling(struct row row, const char *name)
{
    const char *constant = pz_after(pz_after(name, "PERF_") ? name + 5 : name, "COUNT_");
    char *rest;
    for (char *word = strtok_r(row.spellings, " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        const char *wanted = pz_after(word, "HW_") || pz_after(word, "SW_") ? constant : name;
        if (wanted && !strcasecmp(word, wanted))
            return true;
    }
    return false;
}

bool pz_find_generic(struct pz_event *event, const char *name)
{
    struct row row;
    for (size_t number = 0; row_at(&row, number); number++) {
        if (has_spelling(row, name)) {
            take(event, &row);
            return true;
        }
    }
    return false;
}

bool pz_generic_at(struct pz_event *event, size_t number)
{
    struct row row;
    if (!row_at(&row, number))
        return false;
    take(event, &row);
    return true;
}

bool pz_event_is_software(const struct pz_event *event, uint64_t config)
{
    return event->encoding_count && event->encodings[0].type == PERF_TYPE_SOFTWARE &&
           event->encodings[0].config[0] == config;
}

bool pz_events_make_a_ratio(const struct pz_event *one, const struct pz_event *other)
{
    const struct pz_encoding *a = one->encodings, *b = other->encodings;
    if (!one->encoding_count || !other->encoding_count || one->modes != other->modes ||
        a->type != b->type)
        return false;
    uint64_t difference = a->config[0] ^ b->config[0];
    if (a->type == PERF_TYPE_HARDWARE) /* the first six are three such pairs */
        return difference == 1 && (uint32_t)a->config[0] <= PERF_COUNT_HW_BRANCH_MISSES;
    return a->type == PERF_TYPE_HW_CACHE && difference == PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
}
