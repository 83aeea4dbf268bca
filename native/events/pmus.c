#include "events/pmus.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "events/sources.h"
#include "support/text.h"

/* A PMU that is neither x86's single one nor shared between cores lists its `cpus`. */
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
    return (int)(*(const uint32_t *)one - *(const uint32_t *)other);
}

void pz_core_pmus(struct pz_pmus *pmus)
{
    pmus->count = 0;
    DIR *directory = opendir(PZ_PMU_DIRECTORY);
    for (struct dirent *entry;
         directory && pmus->count < PZ_MAX_CORE_PMUS && (entry = readdir(directory));) {
        if (pz_pmu_is_core(entry->d_name) &&
            pz_pmu_type(entry->d_name, &pmus->items[pmus->count].type)) {
            pz_set_text(pmus->items[pmus->count].name, "%s", entry->d_name);
            pmus->count++;
        }
    }
    if (directory)
        closedir(directory);
    qsort(pmus->items, pmus->count, sizeof *pmus->items, by_type);
}

bool pz_encoding_on(const struct pz_event *event, const struct pz_pmus *pmus, size_t at,
                    struct pz_encoding *encoding)
{
    *encoding = event->encodings[0];
    if (pmus->count < 2) {
        if (pz_is_generic_type(encoding->type))
            encoding->config[0] &= UINT32_MAX;
        return true;
    }
    /* A generic event names its PMU in the top half of its config. Without that it would count on
     * one kind of core, and silently pause on the others. */
    uint32_t type = pmus->items[at].type;
    if (event->any_core) {
        if (pz_is_generic_type(encoding->type))
            encoding->config[0] |= (uint64_t)type << 32;
        else
            encoding->type = type;
        return true;
    }
    for (size_t number = 0; number < event->encoding_count; number++) {
        *encoding = event->encodings[number];
        if ((pz_is_generic_type(encoding->type) ? encoding->config[0] >> 32 : encoding->type) ==
            type)
            return true;
    }
    return false;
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

void pz_event_encode(struct pz_event *event, struct pz_encoding encoding)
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
