/* Finds the core PMUs in sysfs, and fits events' encodings to them. */

#include "events/pmus.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "support/text.h"

/* The single core PMU of x86 is called `cpu`. Any other core PMU lists its `cpus`, which a PMU that
 * is shared between cores does not. */
bool pz_pmu_is_core(const char *name)
{
    char cpus[8];
    return !strcmp(name, "cpu") ||
           pz_read_text(cpus, sizeof cpus, PZ_PMU_DIRECTORY "/%s/cpus", name);
}

bool pz_pmu_type(const char *name, uint32_t *type)
{
    char text[16];
    uint64_t number;
    if (!pz_read_text(text, sizeof text, PZ_PMU_DIRECTORY "/%s/type", name) ||
        !pz_parse_number(text, &number))
        return false;
    *type = (uint32_t)number;
    return true;
}

static int by_type(const void *one, const void *other)
{
    const struct pz_pmu *a = one, *b = other;
    return (int)(a->type - b->type);
}

void pz_core_pmus(struct pz_pmus *pmus)
{
    *pmus = (struct pz_pmus){0};
    DIR *directory = opendir(PZ_PMU_DIRECTORY);
    if (!directory)
        return;
    while (pmus->count < PZ_MAX_CORE_PMUS) {
        struct dirent *entry = readdir(directory);
        if (!entry)
            break;
        struct pz_pmu *pmu = &pmus->items[pmus->count];
        if (pz_pmu_is_core(entry->d_name) && pz_pmu_type(entry->d_name, &pmu->type)) {
            pz_set_text(pmu->name, "%s", entry->d_name);
            char terms[8];
            pmu->has_slots =
                pz_read_text(terms, sizeof terms, PZ_PMU_DIRECTORY "/%s/events/slots", pmu->name);
            pmus->count++;
        }
    }
    closedir(directory);
    qsort(pmus->items, pmus->count, sizeof *pmus->items, by_type);
}

/* The type of the PMU that an encoding is for. */
static uint64_t pmu_type_of(const struct pz_encoding *encoding)
{
    return pz_is_generic_type(encoding->type) ? encoding->config[0] >> PZ_PMU_TYPE_SHIFT
                                              : encoding->type;
}

/* Whether this is a raw event of Arm's that names no PMU, as libpfm4 gives them, and is one of the
 * common events, which have the same numbers on every kind of core. On x86, the raw type is that of
 * the first PMU. */
static bool is_common_arm_event(const struct pz_encoding *encoding, const struct pz_pmus *pmus)
{
    enum { COMMON_EVENTS = 0x40 };
    return encoding->type == PERF_TYPE_RAW && pmus->items[0].type != PERF_TYPE_RAW &&
           encoding->config[0] < COMMON_EVENTS;
}

bool pz_encoding_on(const struct pz_event *event, const struct pz_pmus *pmus, size_t at,
                    struct pz_encoding *encoding)
{
    *encoding = event->encodings[0];
    if (pmus->count < 2) {
        /* With one kind of core, a generic event need not name its PMU. */
        if (pz_is_generic_type(encoding->type))
            encoding->config[0] &= UINT32_MAX;
        return true;
    }
    uint32_t type = pmus->items[at].type;
    if (event->any_core || is_common_arm_event(encoding, pmus)) {
        if (pz_is_generic_type(encoding->type))
            encoding->config[0] = pz_config_on_pmu(encoding->config[0], type);
        else
            encoding->type = type;
        return true;
    }
    for (size_t number = 0; number < event->encoding_count; number++) {
        *encoding = event->encodings[number];
        if (pmu_type_of(encoding) == type)
            return true;
    }
    return false;
}

/* These are the tests of is_slots_event and is_metric_event in the kernel's
 * arch/x86/events/perf_event.h. The low byte of a config is the event, and the next is its mask. */
enum pz_topdown pz_topdown_role(const struct pz_encoding *encoding, const struct pz_pmu *pmu)
{
    enum { FIRST_METRIC = 0x80, LAST_METRIC = 0x87 };
    uint8_t event = (uint8_t)encoding->config[0];
    uint8_t mask = (uint8_t)(encoding->config[0] >> 8);
    if (!pmu->has_slots || pz_is_generic_type(encoding->type) || event)
        return PZ_NOT_TOPDOWN;
    if (mask == PZ_SLOTS_CONFIG >> 8)
        return PZ_TOPDOWN_SLOTS;
    return mask >= FIRST_METRIC && mask <= LAST_METRIC ? PZ_TOPDOWN_METRIC : PZ_NOT_TOPDOWN;
}

static enum pz_family family_of(uint32_t type)
{
    if (pz_is_generic_type(type) || type == PERF_TYPE_RAW)
        return PZ_FAMILY_CORE;
    if (type < PERF_TYPE_MAX)
        return PZ_FAMILY_SOFTWARE;
    struct pz_pmus pmus;
    pz_core_pmus(&pmus);
    for (size_t at = 0; at < pmus.count; at++)
        if (pmus.items[at].type == type)
            return PZ_FAMILY_CORE;
    return PZ_FAMILY_DEVICE;
}

void pz_event_add_encoding(struct pz_event *event, struct pz_encoding encoding)
{
    for (size_t at = 0; at < event->encoding_count; at++)
        if (!memcmp(&event->encodings[at], &encoding, sizeof encoding))
            return;
    event->family = family_of(encoding.type);
    if (event->encoding_count && event->family != PZ_FAMILY_CORE)
        pz_set_text(event->problem, "several devices have it; name one, as in PMU/%.80s/",
                    event->name);
    else if (event->encoding_count < PZ_MAX_CORE_PMUS)
        event->encodings[event->encoding_count++] = encoding;
}
