/* Looks up a vendor's event in libpfm4, if the machine has that. Its structures carry their own
 * size, which fixes their layout, so these declarations serve every version and the build needs no
 * header. */

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

/* The comments give libpfm4's own names. */
enum {
    FOR_PERF_EVENTS = 1, /* PFM_OS_PERF_EVENT */
    KERNEL_LEVEL = 1,    /* PFM_PLM0 */
    USER_LEVEL = 8,      /* PFM_PLM3 */
    NOT_SUPPORTED = -1,  /* PFM_ERR_NOTSUPP */
    NOT_FOUND = -4,      /* PFM_ERR_NOTFOUND */
    PMU_IS_PRESENT = 1,  /* is_present, among a PMU's flags */
    MAX_PMUS = 4096,     /* above any version's PFM_PMU_MAX */
};

/* libpfm4 calls this pfm_perf_encode_arg_t. */
struct encoding_request {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};

/* libpfm4 calls this pfm_pmu_info_t. */
struct pmu_info {
    const char *name, *description;
    size_t size;
    int pmu, type, events, first_event, max_encodings, counters, fixed_counters;
    unsigned flags;
};

/* The library's functions. `encode` stays NULL unless all of them can be used. */
static int (*encode)(const char *name, int levels, int system, struct encoding_request *);
static int (*find_event)(const char *name);
static int (*get_pmu_info)(int pmu, struct pmu_info *);
static const char *(*error_text)(int code);

static void load(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    if (!library)
        return;
    int (*initialise)(void) = dlsym(library, "pfm_initialize");
    find_event = dlsym(library, "pfm_find_event");
    get_pmu_info = dlsym(library, "pfm_get_pmu_info");
    error_text = dlsym(library, "pfm_strerror");
    if (!initialise || !find_event || !get_pmu_info || !error_text)
        return;
    if (initialise() == 0)
        encode = dlsym(library, "pfm_get_os_event_encoding");
}

/* Whether `name` starts with "PMU::" for a processor that libpfm4 knows and this is not. */
static bool is_for_another_cpu(const char *name)
{
    for (int pmu = 0; pmu < MAX_PMUS; pmu++) {
        struct pmu_info info = {.size = sizeof info};
        if (get_pmu_info(pmu, &info) != 0)
            continue;
        const char *rest = pz_skip_prefix(name, info.name);
        if (rest && pz_skip_prefix(rest, "::"))
            return !(info.flags & PMU_IS_PRESENT);
    }
    return false;
}

static int levels_of(enum pz_mode modes)
{
    return (modes & PZ_MODE_USER ? USER_LEVEL : 0) | (modes & PZ_MODE_KERNEL ? KERNEL_LEVEL : 0);
}

static enum pz_mode modes_of(const struct perf_event_attr *attr)
{
    return (attr->exclude_user ? 0 : PZ_MODE_USER) | (attr->exclude_kernel ? 0 : PZ_MODE_KERNEL);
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
    int code = encode(name, levels_of(event->modes), FOR_PERF_EVENTS, &request);
    bool encoded = code == 0;
    pz_set_text(event->name, "%s", encoded && full_name ? full_name : name);
    free(full_name);

    bool foreign = is_for_another_cpu(event->name);
    /* Where it sees no sign of perf events in /proc, libpfm4 gives this answer for any name. It can
     * still say whether it knows the name. */
    if (code == NOT_SUPPORTED && !foreign) {
        int index = find_event(name);
        if (index >= 0) {
            pz_set_text(event->problem, "libpfm4 finds no perf events in this kernel or sandbox");
            return PZ_NAME_FOUND;
        }
        code = index;
    }
    if (code == NOT_FOUND && !foreign)
        return PZ_NAME_UNKNOWN;
    if (!encoded && !foreign) {
        pz_refuse(error, EINVAL, "libpfm4 refuses '%s': %s; see `perfzone events %.*s`", name,
                  error_text(code), (int)strcspn(name, ":"), name);
        return PZ_NAME_BAD;
    }
    if (encoded) {
        pz_event_add_encoding(
            event,
            (struct pz_encoding){attr.type, .config = {attr.config, attr.config1, attr.config2}});
        event->modes = modes_of(&attr);
    }
    if (foreign)
        pz_set_text(event->problem, "it is an event of another processor");
    return PZ_NAME_FOUND;
}
