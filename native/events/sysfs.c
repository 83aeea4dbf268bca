/* Looks up the events that a PMU describes in sysfs, and those written as its terms. The kernel
 * documents these files in Documentation/ABI/testing/sysfs-bus-event_source-*. */

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

enum { TERMS_BYTES = 512 };

/* An encoding that is being built up from one PMU's terms. */
struct builder {
    const char *pmu;
    struct pz_encoding encoding;
    char generic_name[PZ_LABEL_BYTES]; /* set if the only term was a generic event's name */
    /* A generic event's name is allowed only on a core PMU, and only alone, since its config has no
     * bits for other terms. */
    bool may_be_generic;
    double fractional_scale; /* These two are as in struct pz_event. */
    char unit[PZ_UNIT_BYTES];
    struct pz_error *error;
};

bool pz_is_file_name(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-.", *at))
            return false;
    return *text && *text != '.';
}

/* Returns the config that the first `size` bytes of `name` stand for, or NULL. */
static uint64_t *config_named(struct pz_encoding *encoding, const char *name, size_t size)
{
    static const char *const names[] = {"config", "config1", "config2"};
    for (size_t at = 0; at < pz_length(names); at++)
        if (strlen(names[at]) == size && !strncmp(name, names[at], size))
            return &encoding->config[at];
    return NULL;
}

/* `format` is like "config:0-7,32-35". This spreads the value's bits over those ranges, lowest
 * first. Returns false if they do not all fit, or if the format names no config. */
static bool deposit_bits(struct pz_encoding *encoding, char *format, uint64_t value)
{
    size_t size = strcspn(format, ":");
    uint64_t *config = config_named(encoding, format, size);
    if (!config)
        return false;
    char *at = format + size;
    while (*at == ':' || *at == ',') {
        unsigned long first = strtoul(at + 1, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long bit = first; bit <= last && bit < 64; bit++) {
            *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
            value >>= 1;
        }
    }
    return value == 0;
}

/* Reads a file of an event in a PMU's list: the one with that `ending` after the event's name. The
 * name is also tried in lower case. */
static bool read_listed(char *text, size_t size, const char *pmu, const char *name,
                        const char *ending)
{
    if (!pz_is_file_name(name))
        return false;
    char lower[PZ_LABEL_BYTES];
    pz_set_text(lower, "%s", name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return pz_read_text(text, size, PZ_PMU_DIRECTORY "/%s/events/%s%s", pmu, name, ending) ||
           pz_read_text(text, size, PZ_PMU_DIRECTORY "/%s/events/%s%s", pmu, lower, ending);
}

/* Reads the terms that a listed event stands for. */
static bool read_listed_terms(char *terms, size_t size, const char *pmu, const char *name)
{
    /* The name might be that of a scale's or a unit's file, which holds no terms. */
    return read_listed(terms, size, pmu, name, "") && strchr(terms, '=');
}

/* Like perf, this takes a scale that makes no sense for 1. The program's locale may have a decimal
 * comma, which sysfs has not. */
static double parse_scale(const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return 1;
    double scale = strtod_l(text, NULL, plain);
    freelocale(plain);
    return isfinite(scale) && scale > 0 ? scale : 1;
}

static void read_scale_and_unit(struct builder *builder, const char *name)
{
    read_listed(builder->unit, sizeof builder->unit, builder->pmu, name, ".unit");
    char text[128];
    if (!read_listed(text, sizeof text, builder->pmu, name, ".scale"))
        return;
    double scale = parse_scale(text);
    bool is_whole = scale <= UINT32_MAX && scale == (uint32_t)scale;
    if (is_whole)
        builder->encoding.multiplier = (uint32_t)scale;
    else
        builder->fractional_scale = scale;
}

/* Gives the event what has been built. The counts of several PMUs can be added only if they are in
 * one unit. */
static void add_built_encoding(struct pz_event *event, const struct builder *builder)
{
    bool same_unit =
        event->fractional_scale == builder->fractional_scale && !strcmp(event->unit, builder->unit);
    if (event->encoding_count && !same_unit)
        pz_set_text(event->problem, "its PMUs count in different units; name one, as in %s/%.80s/",
                    builder->pmu, event->name);
    event->fractional_scale = builder->fractional_scale;
    strcpy(event->unit, builder->unit);
    pz_event_add_encoding(event, builder->encoding);
}

/* Reads which bits a term takes. Returns false if the PMU has no such term. */
static bool read_format(char *format, size_t size, const char *pmu, const char *term)
{
    return pz_is_file_name(term) &&
           pz_read_text(format, size, PZ_PMU_DIRECTORY "/%s/format/%s", pmu, term);
}

static bool apply_terms(struct builder *builder, char *terms, bool from_sysfs);

/* Applies a term that is the name of an event: a generic one, or one in the PMU's list. */
static bool apply_event_name(struct builder *builder, const char *name)
{
    struct pz_event generic = {0};
    if (builder->may_be_generic && pz_find_generic(&generic, name) &&
        generic.family == PZ_FAMILY_CORE) {
        uint32_t pmu_type = builder->encoding.type;
        builder->encoding = generic.encodings[0];
        builder->encoding.config[0] = pz_config_on_pmu(builder->encoding.config[0], pmu_type);
        pz_set_text(builder->generic_name, "%s", generic.name);
        return true;
    }
    char terms[TERMS_BYTES];
    if (!read_listed_terms(terms, sizeof terms, builder->pmu, name))
        return false;
    read_scale_and_unit(builder, name);
    return apply_terms(builder, terms, true);
}

/* Applies TERM=VALUE, or TERM for a value of 1, or the name of an event. Terms that were themselves
 * read `from_sysfs` may not name another event. */
static bool apply_term(struct builder *builder, char *term, bool from_sysfs)
{
    char *value_text = strchr(term, '=');
    if (value_text)
        *value_text++ = '\0';

    char format[128];
    uint64_t *whole_config = config_named(&builder->encoding, term, strlen(term));
    if (!whole_config && !read_format(format, sizeof format, builder->pmu, term)) {
        bool may_be_event = !value_text && !from_sysfs;
        if (may_be_event && apply_event_name(builder, term))
            return true;
        return pz_refuse(builder->error, EINVAL,
                         "PMU '%s' has no term or event '%.80s'; see " PZ_PMU_DIRECTORY
                         "/%s/format and `perfzone events %s/`",
                         builder->pmu, term, builder->pmu, builder->pmu);
    }

    uint64_t value = 1;
    if (value_text && !pz_parse_number(value_text, &value))
        return pz_refuse(builder->error, EINVAL, "'%.80s' takes a number such as 0x3c, not '%.80s'",
                         term, value_text);
    if (whole_config)
        *whole_config = value;
    else if (!deposit_bits(&builder->encoding, format, value))
        return pz_refuse(builder->error, EINVAL,
                         "%.80s does not fit '%.80s', which has the bits %s",
                         value_text ? value_text : "1", term, format);
    return true;
}

static bool apply_terms(struct builder *builder, char *terms, bool from_sysfs)
{
    char *rest;
    for (char *term = strtok_r(terms, ", ", &rest); term; term = strtok_r(NULL, ", ", &rest))
        if (!apply_term(builder, term, from_sysfs))
            return false;
    return true;
}

/* Sets the encoding's type. Returns false if this machine has no such PMU. */
static bool find_pmu(struct builder *builder)
{
    return pz_is_file_name(builder->pmu) && pz_pmu_type(builder->pmu, &builder->encoding.type);
}

/* Whether some machine has a core PMU of this name, so that it is not a misspelling. */
static bool is_well_known_pmu(const char *pmu)
{
    return !strcmp(pmu, "cpu") || !strcmp(pmu, "cpu_core") || !strcmp(pmu, "cpu_atom") ||
           pz_skip_prefix(pmu, "armv8_") || pz_skip_prefix(pmu, "armv9_");
}

enum pz_lookup pz_find_terms(struct pz_event *event, const char *text, struct pz_error *error)
{
    /* A copy of the text is cut at its slashes, into the PMU's name and the terms. */
    char pmu[PZ_LABEL_BYTES];
    pz_set_text(pmu, "%s", text);
    char *opening = strchr(pmu, '/');
    char *terms = opening + 1;
    char *closing = strchr(terms, '/');
    if (!closing || closing[1] || closing == terms) {
        pz_refuse(error, EINVAL, "'%s' is not an event; write PMU/TERM=VALUE,.../", text);
        return PZ_NAME_BAD;
    }
    *opening = '\0';
    *closing = '\0';
    pz_set_text(event->name, "%s", text);

    struct builder builder = {.pmu = pmu, .error = error};
    if (!find_pmu(&builder)) {
        pz_set_text(event->problem, "this machine has no PMU named '%s'", pmu);
        return is_well_known_pmu(pmu) ? PZ_NAME_FOUND : PZ_NAME_UNKNOWN;
    }
    builder.may_be_generic = pz_pmu_is_core(pmu) && !strpbrk(terms, ", ");
    if (!apply_terms(&builder, terms, false))
        return PZ_NAME_BAD;
    if (*builder.generic_name)
        pz_set_text(event->name, "%s/%s/", pmu, builder.generic_name);
    event->chosen_pmu = true;
    add_built_encoding(event, &builder);
    return PZ_NAME_FOUND;
}

bool pz_find_listed_by(struct pz_event *event, const char *pmu, const char *name)
{
    struct pz_error ignored;
    struct builder builder = {.pmu = pmu, .error = &ignored};
    if (!find_pmu(&builder) || !apply_event_name(&builder, name))
        return false;
    add_built_encoding(event, &builder);
    return true;
}

bool pz_find_listed(struct pz_event *event, const char *name)
{
    pz_set_text(event->name, "%s", name);
    DIR *directory = opendir(PZ_PMU_DIRECTORY);
    if (directory) {
        for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
            pz_find_listed_by(event, entry->d_name, name);
        closedir(directory);
    }
    return event->encoding_count > 0;
}
