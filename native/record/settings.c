#include "record/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "counters/plan.h"
#include "support/launcher.h"
#include "support/system.h"
#include "support/text.h"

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
    struct pz_launcher launcher = pz_find_launcher();
    if (!*run_id && *launcher.job)
        strcpy(settings->text[PZ_OPTION_RUN_ID], launcher.job);
    else if (!*run_id)
        sprintf(settings->text[PZ_OPTION_RUN_ID], "%" PRIx64 "-%d", (uint64_t)pz_system_wall_ns(),
                (int)getpid());
    else if (strlen(run_id) > PZ_MAX_RUN_ID_BYTES || strchr(run_id, '\n'))
        return pz_refuse(error, EINVAL, "a run id is one line of at most %d bytes",
                         PZ_MAX_RUN_ID_BYTES);
    return true;
}

static bool parse_events(struct pz_settings *settings, const char *events, struct pz_error *error)
{
    settings->counters = strcasecmp(events, "none");
    if (!pz_events_parse(&settings->events, settings->counters ? events : "", error)) {
        struct pz_error unknown = *error;
        return error->number == ENOENT &&
               pz_refuse(error, EINVAL, "there is no event '%.300s'; `perfzone events` lists them",
                         unknown.message);
    }
    for (size_t at = 0; at < settings->events.count; at++) {
        const struct pz_event *event = &settings->events.items[at];
        for (enum pz_default_event other = 0; other < PZ_DEFAULT_EVENTS; other++)
            if (!strcmp(event->label, pz_default_event_names[other]) &&
                pz_default_event_of(event) != other)
                return pz_refuse(error, EINVAL, "every call has %s already; give %s another label",
                                 event->label, event->name);
    }
    return pz_check_read_method(error);
}

static bool parse_scope(struct pz_settings *settings, const char *scope, struct pz_error *error)
{
    settings->whole_process = !strcmp(scope, "process");
    if (!settings->whole_process)
        return !*scope || !strcmp(scope, "thread") ||
               pz_refuse(error, EINVAL, "the scope is 'thread' or 'process', not '%.200s'", scope);
    if (!settings->counters)
        return pz_refuse(error, EINVAL,
                         "the scope is that of the counters, so it cannot go with events 'none'");
    return settings->events.count <= PZ_MAX_EVENTS_OF_PROCESS ||
           pz_refuse(error, EINVAL, "at most %d events can be counted for the whole process",
                     PZ_MAX_EVENTS_OF_PROCESS);
}

/* Leaves `number` alone if there is no text. */
static bool parse_count(const char *text, const char *what, uint64_t *number,
                        struct pz_error *error)
{
    return !*text || (pz_parse_number(text, number) && *number && *number <= UINT32_MAX) ||
           pz_refuse(error, EINVAL, "%s is a whole number from 1, not '%.200s'", what, text);
}

static bool parse_counts(struct pz_settings *settings, const char *const *text,
                         struct pz_error *error)
{
    uint64_t pass = 0;
    settings->counter_sample = 1;
    settings->group_size = 0;
    bool parsed = parse_count(text[PZ_OPTION_COUNTER_SAMPLE], "the counter sample",
                              &settings->counter_sample, error) &&
                  parse_count(text[PZ_OPTION_GROUP_SIZE], "the size of a group",
                              &settings->group_size, error) &&
                  parse_count(text[PZ_OPTION_PASS], "the pass", &pass, error);
    settings->pass = (int64_t)pass - 1;
    return parsed;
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
    bool in_memory = pz_is_in_memory(settings);
    if (!parse_amount(*text       ? text
                      : in_memory ? "32M"
                                  : "1G",
                      units, &settings->max_bytes) ||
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
    "PERFZONE_OUTPUT",     "PERFZONE_RUN_ID",     "PERFZONE_EVENTS",    "PERFZONE_MAX_SIZE",
    "PERFZONE_ONLY",       "PERFZONE_SKIP_START", "PERFZONE_SCOPE",     "PERFZONE_COUNTER_SAMPLE",
    "PERFZONE_GROUP_SIZE", "_PERFZONE_PASS",      "PERFZONE_LOCAL_DIR",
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
    if (*text[PZ_OPTION_LOCAL_DIR] && *text[PZ_OPTION_LOCAL_DIR] != '/')
        return pz_refuse(error, EINVAL,
                         "the local directory must be an absolute path, not '%.200s'",
                         text[PZ_OPTION_LOCAL_DIR]);
    return parse_directory(settings, text[PZ_OPTION_OUTPUT], error) &&
           parse_run_id(settings, text[PZ_OPTION_RUN_ID], error) &&
           parse_events(settings, text[PZ_OPTION_EVENTS], error) &&
           parse_scope(settings, text[PZ_OPTION_SCOPE], error) &&
           parse_counts(settings, text, error) &&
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
