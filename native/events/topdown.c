/* Chooses the top-down events of this CPU, and encodes AMD's. See topdown.h. */

#include "events/topdown.h"

#include <string.h>

#include "events/cpu.h"
#include "events/pmus.h"
#include "events/zen.h"
#include "support/text.h"

#define PREFIX "topdown-"

enum { NAME_BYTES = 32, FIRST_ZEN_WITH_TOPDOWN = 4 };

/* Intel's events have the kernel's names. These are of Ice Lake, of Tremont, and of later cores. */
static const char metrics[][NAME_BYTES] = {PREFIX "retiring", PREFIX "bad-spec", PREFIX "fe-bound",
                                           PREFIX "be-bound"};

/* These are of Sandy Bridge to Skylake, and of the older Atoms. */
static const char older_events[][NAME_BYTES] = {PREFIX "total-slots", PREFIX "slots-issued",
                                                PREFIX "slots-retired", PREFIX "fetch-bubbles",
                                                PREFIX "recovery-bubbles"};

/* The events of AMD's pipeline utilisation formulas, which have the same codes on Zen 4 and 5. The
 * last counts cycles, and is scaled to slots. The shares can do without it, so it is the one to be
 * left over if the counters are too few. */
static const struct {
    char name[NAME_BYTES];
    unsigned code, mask;
} zen_events[] = {
    {PREFIX "ops-retired", 0xc1, 0},         {PREFIX "ops-dispatched", 0xaa, 0x07},
    {PREFIX "frontend-stalls", 0x1a0, 0x01}, {PREFIX "backend-stalls", 0x1a0, 0x1e},
    {PREFIX "smt-contention", 0x1a0, 0x60},  {PREFIX "dispatch-slots", 0x76, 0},
};
enum { ZEN_SLOTS = pz_length(zen_events) - 1 };

static bool zen_has_topdown(const struct pz_cpu *cpu) { return cpu->zen >= FIRST_ZEN_WITH_TOPDOWN; }

static bool lists(const struct pz_pmu *pmu, const char *name)
{
    struct pz_event unused = {0};
    return pz_find_listed_by(&unused, pmu->name, name);
}

/* With Hyper-Threading on, the kernel lists the older events with the bit that has them count for
 * both threads of a core. */
static bool counts_whole_cores(void)
{
    enum { ANY_THREAD_BIT = 21 };
    struct pz_event slots = {0};
    return pz_find_listed_by(&slots, "cpu", older_events[0]) &&
           slots.encodings[0].config[0] >> ANY_THREAD_BIT & 1;
}

static void add_name(char list[PZ_SET_BYTES], const char *pmu, const char *name)
{
    if (*list)
        pz_append(list, PZ_SET_BYTES, ",");
    if (pmu)
        pz_append(list, PZ_SET_BYTES, "%s/%s/", pmu, name);
    else
        pz_append(list, PZ_SET_BYTES, "%s", name);
}

/* The kinds of core of a hybrid CPU differ in width, so each gets shares of its own. */
static void add_intel_events(char list[PZ_SET_BYTES])
{
    struct pz_pmus pmus;
    pz_core_pmus(&pmus);
    for (const struct pz_pmu *pmu = pmus.items; pmu < pmus.items + pmus.count; pmu++) {
        const char *chosen = pmus.count > 1 ? pmu->name : NULL;
        if (lists(pmu, metrics[0])) {
            if (pmu->has_slots)
                add_name(list, chosen, "slots");
            for (size_t at = 0; at < pz_length(metrics); at++)
                add_name(list, chosen, metrics[at]);
        } else if (lists(pmu, older_events[0]) && !counts_whole_cores()) {
            for (size_t at = 0; at < pz_length(older_events); at++)
                add_name(list, chosen, older_events[at]);
        }
    }
}

/* A Zen has six counters, and the NMI watchdog holds one of them. */
static void add_zen_events(char list[PZ_SET_BYTES])
{
    char watchdog[8];
    bool has_watchdog = pz_read_text(watchdog, sizeof watchdog, "/proc/sys/kernel/nmi_watchdog") &&
                        *watchdog == '1';
    for (size_t at = 0; at < pz_length(zen_events); at++)
        if (at != ZEN_SLOTS || !has_watchdog)
            add_name(list, NULL, zen_events[at].name);
}

static bool list_own_events(char list[PZ_SET_BYTES], const struct pz_cpu *cpu)
{
    *list = '\0';
    add_intel_events(list);
    if (!*list && zen_has_topdown(cpu))
        add_zen_events(list);
    return *list != '\0';
}

void pz_list_topdown(char list[PZ_SET_BYTES])
{
    struct pz_cpu cpu = pz_this_cpu();
    if (!list_own_events(list, &cpu))
        pz_append(list, PZ_SET_BYTES, "topdown=%s", metrics[0]);
}

static void explain_lack(struct pz_event *event, const struct pz_cpu *cpu)
{
    char list[PZ_SET_BYTES];
    if (list_own_events(list, cpu))
        pz_set_text(event->problem,
                    "this CPU (%s) does not have it; `perfzone events topdown` lists its own",
                    cpu->name);
    else if (counts_whole_cores())
        pz_set_text(event->problem,
                    "with Hyper-Threading on, this CPU's top-down events count both threads of a "
                    "core, and so give no shares for one; they work with it off");
    else if (cpu->vendor == PZ_INTEL)
        pz_set_text(event->problem,
                    "the kernel lists no top-down events for this CPU (%s); many virtual machines "
                    "hide them",
                    cpu->name);
    else
        pz_set_text(event->problem,
                    "perfzone has top-down events for Intel's CPUs and for Zen 4 and 5, and this "
                    "CPU is %s",
                    cpu->name);
}

static bool is_among(const char *name, const char (*names)[NAME_BYTES], size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (!strcasecmp(name, names[at]))
            return true;
    return false;
}

bool pz_find_topdown(struct pz_event *event, const char *name)
{
    size_t at = 0;
    while (at < pz_length(zen_events) && strcasecmp(name, zen_events[at].name))
        at++;
    bool is_amds = at < pz_length(zen_events);
    if (!is_amds && !is_among(name, metrics, pz_length(metrics)) &&
        !is_among(name, older_events, pz_length(older_events)))
        return false;

    struct pz_cpu cpu = pz_this_cpu();
    pz_set_text(event->name, "%s", is_amds ? zen_events[at].name : name);
    if (!is_amds || !zen_has_topdown(&cpu)) {
        explain_lack(event, &cpu);
        return true;
    }
    struct pz_encoding encoding = pz_zen_encoding(zen_events[at].code, zen_events[at].mask);
    /* This is how many operations the core can dispatch in a cycle. */
    if (at == ZEN_SLOTS)
        encoding.multiplier = cpu.zen == 4 ? 6 : 8;
    pz_event_add_encoding(event, encoding);
    return true;
}

static bool is_topdown(const struct pz_event *event)
{
    const char *slash = strchr(event->name, '/');
    const char *name = slash ? slash + 1 : event->name;
    return event->encoding_count && (pz_skip_prefix(name, PREFIX) || pz_skip_prefix(name, "slots"));
}

bool pz_are_of_one_topdown(const struct pz_event *one, const struct pz_event *other)
{
    return is_topdown(one) && is_topdown(other) && one->modes == other->modes &&
           one->encodings[0].type == other->encodings[0].type;
}
