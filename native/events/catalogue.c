/* Lists the named sets, the generic events and those in sysfs, and describes each. See catalogue.h.
 */

#include "events/catalogue.h"

#include <dirent.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"
#include "support/vector.h"

enum { DESCRIPTION_BYTES = 2 * PZ_SET_BYTES };

struct listing {
    void (*visit)(const struct pz_listed_event *, void *);
    void *visitor;
};

static void list(struct listing to, const char *name, const char *kind, const char *description)
{
    to.visit(&(struct pz_listed_event){name, kind, description}, to.visitor);
}

/* ---- The named sets ---- */

static void list_sets(struct listing to)
{
    for (size_t number = 0; pz_named_set_at(number); number++) {
        char members[PZ_SET_BYTES], description[DESCRIPTION_BYTES] = "";
        pz_expand_named_set(members, pz_named_set_at(number));
        for (const char *at = members; *at; at++)
            pz_add_text(description, *at == ',' ? "%c " : "%c", *at);
        list(to, pz_named_set_at(number), "set", description);
    }
}

/* ---- The generic events, and those of resources ---- */

static const struct {
    const char *name, *meaning;
} meanings[] = {
    {"cycles", "CPU cycles, at whatever speed the core was running"},
    {"instructions", "Instructions retired"},
    {"cache-references", "Accesses to a cache of the vendor's choice, usually the last level"},
    {"cache-misses", "Misses of a cache of the vendor's choice, usually the last level"},
    {"branches", "Branch instructions retired"},
    {"branch-misses", "Branches that were mispredicted"},
    {"bus-cycles", "Cycles of the bus clock"},
    {"stalled-cycles-frontend", "Cycles in which no instruction was ready to issue"},
    {"stalled-cycles-backend", "Cycles in which execution waited, often for memory"},
    {"ref-cycles", "Cycles at a constant reference speed"},
    {"cpu-clock", "Time on a CPU, by that CPU's clock"},
    {"task-clock", "Time on a CPU, in user and kernel mode"},
    {"page-faults", "Page faults, minor and major"},
    {"context-switches", "Times the thread left the CPU"},
    {"cpu-migrations", "Times the thread moved to another CPU"},
    {"minor-faults", "Page faults that needed no I/O"},
    {"major-faults", "Page faults that waited for I/O"},
    {"alignment-faults", "Unaligned accesses that the kernel had to mend"},
    {"emulation-faults", "Instructions that the kernel had to emulate"},
    {"cgroup-switches", "Context switches to a task of another cgroup"},
    {"allocated-bytes", "Bytes asked of the allocators, whether or not they were freed again"},
    {"allocations", "Blocks asked of the allocators"},
    {"peak-rss-growth", "Bytes by which the process's peak resident size was raised"},
    {"read-bytes", "Bytes from read() and similar calls, but not recv()"},
    {"written-bytes", "Bytes to write() and similar calls, but not send()"},
    {"read-syscalls", "Calls of read() and the like"},
    {"write-syscalls", "Calls of write() and the like"},
    {"disk-read-bytes", "Bytes fetched from a disk, and not from the page cache"},
    {"disk-written-bytes", "Bytes of the page cache that were changed, and will reach a disk"},
};

static const char *meaning_of(const char *name)
{
    for (size_t at = 0; at < pz_length(meanings); at++)
        if (!strcmp(meanings[at].name, name))
            return meanings[at].meaning;
    return "";
}

/* The config has a byte each for the cache, the operation and the result. */
static void list_cache_event(struct listing to, const char *name, uint64_t config)
{
    static const char *const caches[] = {
        "the level 1 data cache",  "the level 1 instruction cache",
        "the last-level cache",    "the data TLB",
        "the instruction TLB",     "the branch predictor",
        "this NUMA node's memory",
    };
    static const char *const operations[] = {"Loads", "Stores", "Prefetches"};
    bool misses = (config >> 16 & 0xff) == PERF_COUNT_HW_CACHE_RESULT_MISS;
    char description[128];
    pz_set_text(description, "%s that %s %s", operations[config >> 8 & 0xff],
                misses ? "missed" : "went to", caches[config & 0xff]);
    list(to, name, "cache", description);
}

static void list_generic(struct listing to)
{
    for (size_t number = 0;; number++) {
        struct pz_event event = {0};
        if (!pz_generic_at(&event, number))
            break;
        const struct pz_encoding *encoding = event.encodings;
        if (encoding->type == PERF_TYPE_HW_CACHE)
            list_cache_event(to, event.name, encoding->config[0]);
        else if (*event.name)
            list(to, event.name, encoding->type == PERF_TYPE_HARDWARE ? "hardware" : "software",
                 meaning_of(event.name));
    }
    for (enum pz_resource resource = 0; resource < PZ_RESOURCES; resource++)
        list(to, pz_resource_names[resource], "resource", meaning_of(pz_resource_names[resource]));
}

/* ---- The events that a PMU lists ---- */

struct file_name {
    char text[256];
};

static int compare_names(const void *one, const void *other) { return strcmp(one, other); }

/* The names in a directory, in order. It is empty if the directory cannot be read. */
static struct pz_vector names_in(const char *path)
{
    struct pz_vector names = {0};
    DIR *directory = opendir(path);
    if (!directory)
        return names;
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        struct file_name *name =
            *entry->d_name == '.' ? NULL : pz_vector_push(&names, struct file_name);
        if (name)
            pz_set_text(name->text, "%s", entry->d_name);
    }
    closedir(directory);
    if (names.count)
        qsort(names.items, names.count, sizeof(struct file_name), compare_names);
    return names;
}

static void list_pmu_event(struct listing to, const char *pmu, const char *directory,
                           const char *file)
{
    char description[DESCRIPTION_BYTES], detail[64], name[2 * sizeof(struct file_name) + 1];
    pz_read_text(description, sizeof description, "%s/%s", directory, file);
    if (!strchr(description, '=')) /* The files for events' scales and units hold no terms. */
        return;
    if (pz_read_text(detail, sizeof detail, "%s/%s.scale", directory, file) && *detail)
        pz_add_text(description, "; times %s", detail);
    if (pz_read_text(detail, sizeof detail, "%s/%s.unit", directory, file) && *detail)
        pz_add_text(description, "; in %s", detail);
    pz_set_text(name, "%s/%s/", pmu, file);
    list(to, name, "pmu", description);
}

static void list_pmu(struct listing to, const char *pmu)
{
    char directory[sizeof PZ_PMU_DIRECTORY "//events" + sizeof(struct file_name)];
    pz_set_text(directory, PZ_PMU_DIRECTORY "/%s/events", pmu);
    struct pz_vector files = names_in(directory);
    for (size_t at = 0; at < files.count; at++)
        list_pmu_event(to, pmu, directory, pz_vector_at(&files, struct file_name, at).text);
    pz_vector_free(&files);
}

void pz_list_events(void (*visit)(const struct pz_listed_event *, void *visitor), void *visitor)
{
    struct listing to = {visit, visitor};
    list_sets(to);
    list_generic(to);
    struct pz_vector pmus = names_in(PZ_PMU_DIRECTORY);
    for (size_t at = 0; at < pmus.count; at++)
        list_pmu(to, pz_vector_at(&pmus, struct file_name, at).text);
    pz_vector_free(&pmus);
}
