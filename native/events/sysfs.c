/* Events that the kernel describes in files: Documentation/ABI/testing/sysfs-bus-event_source-*,
 * and tracefs. */

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

struct building {
    const char *pmu;
    struct pz_encoding encoding;
    char name[PZ_LABEL_BYTES]; /* of a generic event among the terms */
    bool may_be_generic;       /* which has no bits for other terms, and is no device's */
    struct pz_error *error;
};

static bool is_word(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-.", *at))
            return false;
    return *text && *text != '.';
}

static uint64_t *config_named(struct pz_encoding *encoding, const char *name, size_t size)
{
    static const char *const names[] = {"config", "config1", "config2"};
    for (size_t at = 0; at < pz_length(names); at++)
        if (strlen(names[at]) == size && !strncmp(name, names[at], size))
            return &encoding->config[at];
    return NULL;
}

/* `format` is like "config:0-7,32-35": the value's bits are dealt into those ranges in turn. */
static bool deposit(struct pz_encoding *encoding, const char *format, uint64_t value)
{
    size_t size = strcspn(format, ":");
    uint64_t *config = config_named(encoding, format, size);
    for (char *at = (char *)(uintptr_t)format + size; config && (*at == ':' || *at == ',');) {
        unsigned long bit = strtoul(at + 1, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : bit;
        for (; bit <= last && bit < 64; bit++, value >>= 1)
            *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    return config && !value;
}

/* The terms that a PMU's named event stands for. */
static bool read_listed(char *terms, size_t size, const char *pmu, const char *name)
{
    char lower[PZ_LABEL_BYTES];
    pz_set_text(lower, "%s", name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return is_word(name) &&
           (pz_read_text(terms, size, PZ_PMU_DIRECTORY "/%s/events/%s", pmu, name) ||
            pz_read_text(terms, size, PZ_PMU_DIRECTORY "/%s/events/%s", pmu, lower)) &&
           strchr(terms, '=');
}

static bool apply_terms(struct building *building, char *terms, bool listed);

static bool apply_name(struct building *building, const char *name)
{
    char terms[512];
    struct pz_event generic = {0};
    if (building->may_be_generic && pz_find_generic(&generic, name) &&
        generic.family == PZ_FAMILY_CORE) {
        generic.encodings[0].config[0] |= (uint64_t)building->encoding.type << 32;
        building->encoding = generic.encodings[0];
        pz_set_text(building->name, "%s", generic.name);
        return true;
    }
    return read_listed(terms, sizeof terms, building->pmu, name) &&
           apply_terms(building, terms, true);
}

static bool apply_term(struct building *building, char *term, bool listed)
{
    char format[128], *given = strchr(term, '=');
    if (given)
        *given++ = '\0';
    uint64_t value = 1, *config = config_named(&building->encoding, term, strlen(term));
    if (!config &&
        !(is_word(term) && pz_read_text(format, sizeof format, PZ_PMU_DIRECTORY "/%s/format/%s",
                                        building->pmu, term)))
        return (!given && !listed && apply_name(building, term)) ||
               pz_refuse(building->error, EINVAL,
                         "PMU '%s' has no term or event '%.80s'; see " PZ_PMU_DIRECTORY
                         "/%s/format and `perfzone events %s/`",
                         building->pmu, term, building->pmu, building->pmu);
    if (given && !pz_parse_number(given, &value))
        return pz_refuse(building->error, EINVAL,
                         "'%.80s' takes a number such as 0x3c, not '%.80s'", term, given);
    if (config)
        *config = value;
    return config || deposit(&building->encoding, format, value) ||
           pz_refuse(building->error, EINVAL, "%.80s does not fit '%.80s', which has the bits %s",
                     given ? given : "1", term, format);
}

static bool apply_terms(struct building *building, char *terms, bool listed)
{
    char *rest;
    for (char *term = strtok_r(terms, ", ", &rest); term; term = strtok_r(NULL, ", ", &rest))
        if (!apply_term(building, term, listed))
            return false;
    return true;
}

static bool begin_building(struct building *building)
{
    return is_word(building->pmu) && pz_pmu_type(building->pmu, &building->encoding.type);
}

static bool is_some_cpus_pmu(const char *pmu)
{
    return !strcmp(pmu, "cpu") || !strcmp(pmu, "cpu_core") || !strcmp(pmu, "cpu_atom") ||
           pz_after(pmu, "armv8_") || pz_after(pmu, "armv9_");
}

enum pz_lookup pz_find_terms(struct pz_event *event, const char *text, struct pz_error *error)
{
    char pmu[PZ_LABEL_BYTES];
    pz_set_text(pmu, "%s", text);
    char *terms = strchr(pmu, '/'), *end = strchr(terms + 1, '/');
    if (!end || end[1] || end == terms + 1) {
        pz_refuse(error, EINVAL, "'%s' is not an event; write PMU/TERM=VALUE,.../", text);
        return PZ_NAME_BAD;
    }
    *terms++ = *end = '\0';
    pz_set_text(event->name, "%s", text);

    struct building building = {.pmu = pmu, .error = error};
    if (!begin_building(&building)) {
        pz_set_text(event->problem, "this machine has no PMU named '%s'", pmu);
        return is_some_cpus_pmu(pmu) ? PZ_NAME_FOUND : PZ_NAME_UNKNOWN;
    }
    building.may_be_generic = pz_pmu_is_core(pmu) && !strpbrk(terms, ", ");
    if (!apply_terms(&building, terms, false))
        return PZ_NAME_BAD;
    if (*building.name)
        pz_set_text(event->name, "%s/%s/", pmu, building.name);
    event->chosen_pmu = true;
    pz_event_encode(event, building.encoding);
    return PZ_NAME_FOUND;
}

bool pz_find_listed(struct pz_event *event, const char *name)
{
    pz_set_text(event->name, "%s", name);
    DIR *directory = opendir(PZ_PMU_DIRECTORY);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        char terms[512];
        struct pz_error ignored;
        struct building building = {.pmu = entry->d_name, .error = &ignored};
        if (read_listed(terms, sizeof terms, entry->d_name, name) && begin_building(&building) &&
            apply_terms(&building, terms, true))
            pz_event_encode(event, building.encoding);
    }
    if (directory)
        closedir(directory);
    return event->encoding_count;
}

static bool looks_like_a_tracepoint(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_-";
    size_t system = strspn(name, letters);
    return system && name[system] == ':' && strlen(name + system + 1) > 2 &&
           is_word(name + system + 1);
}

bool pz_find_tracepoint(struct pz_event *event, const char *name)
{
    static const char *const roots[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    if (!looks_like_a_tracepoint(name))
        return false;
    int system = (int)strcspn(name, ":");
    bool forbidden = false;
    pz_set_text(event->name, "%s", name);
    event->family = PZ_FAMILY_SOFTWARE;
    for (size_t at = 0; at < pz_length(roots); at++) {
        char text[32];
        uint64_t id;
        if (pz_read_text(text, sizeof text, "%s/events/%.*s/%s/id", roots[at], system, name,
                         name + system + 1) &&
            pz_parse_number(text, &id)) {
            pz_event_encode(event, (struct pz_encoding){PERF_TYPE_TRACEPOINT, .config = {id}});
            return true;
        }
        forbidden |= errno == EACCES && !at;
        if (pz_read_text(text, sizeof text, "%s/events/header_page", roots[at]))
            return false; /* the list is there, and it is not in it */
    }
    pz_set_text(event->problem,
                forbidden ? "this user cannot read %s, which lists the tracepoints; root can"
                          : "tracefs, which lists the tracepoints, is not mounted; as root: "
                            "mount -t tracefs nodev %s",
                roots[0]);
    return true;
}
