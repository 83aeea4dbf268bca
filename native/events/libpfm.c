/* libpfm4, if the machine has it. Its structures carry their own size, which fixes their layout,
 * so these declarations serve every version and the build needs no header. */

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "events/sources.h"
#include "support/text.h"

enum { FOR_PERF_EVENTS = 1, KERNEL_LEVEL = 1, USER_LEVEL = 8, NOT_FOUND = -4, MOST_PMUS = 4096 };

struct encoding_request {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};

struct pmu_facts {
    const char *name, *description;
    size_t size;
    int pmu, type, events, first_event, most_codes, counters, fixed_counters;
    unsigned flags; /* bit 0: this machine has it */
};

static int (*encode)(const char *name, int levels, int system, struct encoding_request *);
static int (*describe_pmu)(int pmu, struct pmu_facts *);
static const char *(*explain)(int code);

static void load(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    if (!library)
        return;
    int (*initialise)(void) = dlsym(library, "pfm_initialize");
    describe_pmu = dlsym(library, "pfm_get_pmu_info");
    explain = dlsym(library, "pfm_strerror");
    if (initialise && describe_pmu && explain && !initialise())
        encode = dlsym(library, "pfm_get_os_event_encoding");
}

/* Whether `name` starts with "PMU::" for a processor that libpfm4 knows and this is not. */
static bool is_for_another_cpu(const char *name)
{
    for (int pmu = 0; pmu < MOST_PMUS; pmu++) {
        struct pmu_facts facts = {.size = sizeof facts};
        const char *rest = describe_pmu(pmu, &facts) ? NULL : pz_after(name, facts.name);
        if (rest && pz_after(rest, "::"))
            return !(facts.flags & 1);
    }
    return false;
}

enum pz_lookup pz_find_in_libpfm(struct pz_event *event, const char *name, struct pz_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!encode || strchr(name, ','))
        return PZ_NAME_UNKNOWN;

    struct perf_event_attr attr = {.size = sizeof attr};
    char *full_name = NULL;
    struct encoding_request request = {&attr, &full_name, .size = sizeof request};
    int levels = (event->modes & PZ_MODE_USER ? USER_LEVEL : 0) |
                 (event->modes & PZ_MODE_KERNEL ? KERNEL_LEVEL : 0);
    int code = encode(name, levels, FOR_PERF_EVENTS, &request);
    pz_set_text(event->name, "%s", code || !full_name ? name : full_name);
    free(full_name);

    bool foreign = is_for_another_cpu(event->name);
    if (code == NOT_FOUND && !foreign)
        return PZ_NAME_UNKNOWN;
    if (code && !foreign) {
        pz_refuse(error, EINVAL, "libpfm4 refuses '%s': %s; see `perfzone events %.*s`", name,
                  explain(code), (int)strcspn(name, ":"), name);
        return PZ_NAME_BAD;
    }
    if (!code) {
        pz_event_encode(event, (struct pz_encoding){
                                   attr.type, .config = {attr.config, attr.config1, attr.config2}});
        event->modes = !attr.exclude_user * PZ_MODE_USER | !attr.exclude_kernel * PZ_MODE_KERNEL;
    }
    if (foreign)
        pz_set_text(event->problem, "it is an event of another processor");
    return PZ_NAME_FOUND;
}
