/* The generic events, which the kernel numbers alike on every CPU, under all of the spellings that
 * perf, PAPI and other tools have for them. */

#include <linux/perf_event.h>
#include <string.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

/* Each row has perf's name and then other spellings, and its index is the event's config. Users
 * write a spelling that starts with HW_ or SW_ after the prefix PERF_COUNT_ or COUNT_. */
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
    "", /* These two, the dummy and BPF output, count nothing. */
    "",
    "cgroup-switches SW_CGROUP_SWITCHES",
};

/* A cache event is a cache, an operation and a result. These are in the kernel's order, and have
 * their names in perf's events and in the kernel's constants. */
static const struct cache {
    const char *perf, *constant;
} caches[] = {{"L1-dcache", "L1D"}, {"L1-icache", "L1I"}, {"LLC", "LL"},   {"dTLB", "DTLB"},
              {"iTLB", "ITLB"},     {"branch", "BPU"},    {"node", "NODE"}};

static const struct operation {
    const char *singular, *plural, *constant;
} operations[] = {{"load", "loads", "READ"},
                  {"store", "stores", "WRITE"},
                  {"prefetch", "prefetches", "PREFETCH"}};

/* The cache events that have further spellings. */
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

enum {
    CACHE_RESULTS = 2, /* access and miss */
    CACHE_EVENTS = pz_length(caches) * pz_length(operations) * CACHE_RESULTS,
    /* A cache event's config has a byte each for the cache, the operation and the result. */
    OPERATION_SHIFT = 8,
    RESULT_SHIFT = 16,
};

/* One generic event. Its spellings are separated by spaces, and perf's name is the first. */
struct row {
    struct pz_encoding encoding;
    char spellings[256];
};

static struct row cache_row(size_t number)
{
    size_t result = number % CACHE_RESULTS;
    size_t operation_id = number / CACHE_RESULTS % pz_length(operations);
    size_t cache_id = number / CACHE_RESULTS / pz_length(operations);
    const struct cache *cache = &caches[cache_id];
    const struct operation *operation = &operations[operation_id];
    bool misses = result == PERF_COUNT_HW_CACHE_RESULT_MISS;

    uint64_t config = cache_id | operation_id << OPERATION_SHIFT | result << RESULT_SHIFT;
    struct row row = {{PERF_TYPE_HW_CACHE, .config = {config}}, ""};
    if (misses)
        pz_add_text(row.spellings, "%s-%s-misses", cache->perf, operation->singular);
    else
        pz_add_text(row.spellings, "%s-%s", cache->perf, operation->plural);
    for (size_t at = 0; at < pz_length(cache_spellings); at++)
        if (!strcmp(row.spellings, cache_spellings[at].perf))
            pz_add_text(row.spellings, " %s", cache_spellings[at].others);
    /* These are like HW_CACHE_L1D_READ_MISS, and ThreadPerf's HW_CACHE_L1D_LOADS_MISSES. */
    pz_add_text(row.spellings, " HW_CACHE_%s_%s_%s", cache->constant, operation->constant,
                misses ? "MISS" : "ACCESS");
    pz_add_text(row.spellings, " HW_CACHE_%s_%s%s", cache->constant, operation->plural,
                misses ? "_MISSES" : "");
    return row;
}

/* The rows are numbered through the hardware, software and cache events, in that order. Returns
 * false past the last. */
static bool row_at(struct row *row, size_t number)
{
    if (number < pz_length(hardware)) {
        row->encoding = (struct pz_encoding){PERF_TYPE_HARDWARE, .config = {number}};
        pz_set_text(row->spellings, "%s", hardware[number]);
        return true;
    }
    number -= pz_length(hardware);
    if (number < pz_length(software)) {
        row->encoding = (struct pz_encoding){PERF_TYPE_SOFTWARE, .config = {number}};
        pz_set_text(row->spellings, "%s", software[number]);
        return true;
    }
    number -= pz_length(software);
    if (number < CACHE_EVENTS) {
        *row = cache_row(number);
        return true;
    }
    return false;
}

static void fill_from_row(struct pz_event *event, const struct row *row)
{
    pz_set_text(event->name, "%.*s", (int)strcspn(row->spellings, " "), row->spellings);
    pz_event_add_encoding(event, row->encoding);
    event->any_core = true;
}

/* What follows PERF_COUNT_ or COUNT_, or NULL if the name starts with neither. */
static const char *after_constant_prefix(const char *name)
{
    const char *rest = pz_skip_prefix(name, "PERF_COUNT_");
    return rest ? rest : pz_skip_prefix(name, "COUNT_");
}

/* The row is passed by value, as strtok_r cuts its spellings up. */
static bool has_spelling(struct row row, const char *name)
{
    const char *constant = after_constant_prefix(name);
    char *rest;
    for (char *word = strtok_r(row.spellings, " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        bool is_constant = pz_skip_prefix(word, "HW_") || pz_skip_prefix(word, "SW_");
        const char *wanted = is_constant ? constant : name;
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
            fill_from_row(event, &row);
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
    fill_from_row(event, &row);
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
    /* The first six hardware events are three such pairs. A cache's misses pair with its accesses.
     */
    if (a->type == PERF_TYPE_HARDWARE)
        return difference == 1 && (uint32_t)a->config[0] <= PERF_COUNT_HW_BRANCH_MISSES;
    return a->type == PERF_TYPE_HW_CACHE && difference == PERF_COUNT_HW_CACHE_RESULT_MISS
                                                              << RESULT_SHIFT;
}
