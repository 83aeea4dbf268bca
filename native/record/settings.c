#include "record/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system.h"

static bool parse_directory(struct pz_settings *settings, const char *directory,
                            struct pz_error *error)
{
    char base[PATH_MAX] = "";
    if (!*directory)
        return pz_refuse(error, EINVAL, "the recording's directory needs a name");
    if (*directory != '/' && !getcwd(base, sizeof base))
        return pz_refuse(error, errno, "cannot find the working directory: %s", strerror(errno));
    if (snprintf(settings->text[PZ_OPTION_OUTPUT], PATH_MAX, "%s%s%s", base,
                 *base && base[1] ? "/" : "", directory) >= PATH_MAX)
        return pz_refuse(error, ENAMETOOLONG, "the recording's path is too long");
    return true;
}

static bool parse_run_id(struct pz_settings *settings, const char *run_id, struct pz_error *error)
{
    if (!*run_id)
        sprintf(settings->text[PZ_OPTION_RUN_ID], "%" PRIx64 "-%d", (uint64_t)pz_system_wall_ns(),
                (int)getpid());
    else if (strlen(run_id) > PZ_MAX_RUN_ID_BYTES || strchr(run_id, '\n'))
        return pz_refuse(error, EINVAL, "a run id is one line of at most %d bytes",
                         PZ_MAX_RUN_ID_BYTES);
    return true;
}

static bool is_default_event(const char *name)
{
    for (size_t event = 0; event < PZ_DEFAULT_EVENTS; event++)
        if (!strcasecmp(name, pz_default_event_names[event]))
            return true;
    return false;
}

static bool parse_events(struct pz_settings *settings, const char *events, struct pz_error *error)
{
    char list[PZ_MAX_OPTION_BYTES], *rest;
    strcpy(list, events);
    settings->counters = strcasecmp(list, "none");
    for (char *name = strtok_r(list, ", ", &rest); settings->counters && name;
         name = strtok_r(NULL, ", ", &rest))
        if (!is_default_event(name))
            return pz_refuse(error, EINVAL,
                             "cannot count '%.200s'. Every call has task-clock, page-faults and "
                             "context-switches; 'none' alone leaves those out",
                             name);
    return true;
}

struct unit {
    const char *names; /* each between spaces */
    uint64_t size;
};

/* A number with up to six decimals, and then a unit. strtod() would depend on the locale. */
static bool parse_amount(const char *text, const struct unit *units, uint64_t *amount)
{
    uint64_t digits = 0, divisor = 0;
    bool any = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !divisor); text++) {
        if (digits > UINT64_MAX / 100 || divisor > 100000)
            return false;
        any |= *text != '.';
        digits = *text == '.' ? digits : digits * 10 + (uint64_t)(*text - '0');
        divisor = *text == '.' ? 1 : divisor * 10;
    }
    char name[16];
    text += *text == ' ';
    if (!any || strchr(text, ' ') || snprintf(name, sizeof name, " %s ", text) >= (int)sizeof name)
        return false;
    for (; units->names; units++) {
        __uint128_t product = (__uint128_t)digits * units->size / pz_max(divisor, 1);
        if (strcasestr(units->names, name) && product <= INT64_MAX / 2) {
            *amount = (uint64_t)product;
            return true;
        }
    }
    return false;
}

static bool parse_max_size(struct pz_settings *settings, const char *text, struct pz_error *error)
{
    static const struct unit units[] = {
        {"  b ", 1},
        {" k kb kib ", 1 << 10},
        {" m mb mib ", 1 << 20},
        {" g gb gib ", 1 << 30},
        {" t tb tib ", UINT64_C(1) << 40},
        {0},
    };
    if (!parse_amount(*text ? text : "1G", units, &settings->max_bytes) ||
        settings->max_bytes < 1 << 20)
        return pz_refuse(error, EINVAL,
                         "'%.200s' is not a size limit; give 1M or more, such as 256M or 2G", text);
    return true;
}

static bool parse_skip(struct pz_settings *settings, const char *text, struct pz_error *error)
{
    static const struct unit units[] = {
        {" us ", 1000},           {" ms ", 1000000},      {"  s ", 1000000000},
        {" m min ", 60000000000}, {" h ", 3600000000000}, {0},
    };
    uint64_t skip_ns;
    if (!parse_amount(*text ? text : "0", units, &skip_ns))
        return pz_refuse(error, EINVAL,
                         "'%.200s' is not a time to skip; give one such as 2s, 500ms or 1m", text);
    settings->skip_ns = (int64_t)skip_ns;
    return true;
}

static const char *const variables[PZ_OPTIONS] = {
    "PERFZONE_OUTPUT",   "PERFZONE_RUN_ID", "PERFZONE_EVENTS",
    "PERFZONE_MAX_SIZE", "PERFZONE_ONLY",   "PERFZONE_SKIP_START",
};

bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error)
{
    const char *mode = getenv("PERFZONE_WRITE");
    if (mode && *mode && strcmp(mode, "mapped") && strcmp(mode, "buffered"))
        return pz_refuse(error, EINVAL, "PERFZONE_WRITE is 'mapped' or 'buffered', not '%.200s'",
                         mode);
    const char *const *text = options->text;
    for (size_t option = 0; option < PZ_OPTIONS; option++) {
        if (strlen(text[option]) >= PZ_MAX_OPTION_BYTES)
            return pz_refuse(error, EINVAL, "'%.80s...' is too long; an option has under %d bytes",
                             text[option], PZ_MAX_OPTION_BYTES);
        strcpy(settings->text[option], text[option]);
    }
    return parse_directory(settings, text[PZ_OPTION_OUTPUT], error) &&
           parse_run_id(settings, text[PZ_OPTION_RUN_ID], error) &&
           parse_events(settings, text[PZ_OPTION_EVENTS], error) &&
           parse_max_size(settings, text[PZ_OPTION_MAX_SIZE], error) &&
           parse_skip(settings, text[PZ_OPTION_SKIP_START], error);
}

bool pz_options_from_environment(struct pz_options *options)
{
    for (size_t option = 0; option < PZ_OPTIONS; option++) {
        const char *text = secure_getenv(variables[option]);
        options->text[option] = text ? text : "";
    }
    return *options->text[PZ_OPTION_OUTPUT];
}

static void export(const char *variable, const char *value)
{
    const char *present = getenv(variable);
    if (!present || strcmp(present, value))
        setenv(variable, value, true);
}

void pz_settings_export(const struct pz_settings *settings)
{
    for (size_t option = PZ_OPTION_OUTPUT; option <= PZ_OPTION_RUN_ID; option++)
        export(variables[option], settings->text[option]);
}
