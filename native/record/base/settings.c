/* Parses and checks the options that settings.h lists. This is done in C, because a C program
 * starts recording without Python. */
#include "record/base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "counters/plan.h"
#include "record/base/text.h"
#include "support/launcher.h"
#include "support/nvtx.h"
#include "support/quantity.h"
#include "support/system.h"
#include "support/text.h"

struct parsing;

/* One row of PZ_OPTIONS. */
struct option {
    size_t offset; /* of its field in struct pz_settings */
    const char *variable;
    bool (*parse)(const struct parsing *parsing, struct pz_error *error);
    const char *noun;
    uint64_t otherwise;
    const char *property;
};

/* What a parser works on. */
struct parsing {
    const struct option *option;
    const char *text;
    struct pz_setting *setting;   /* It already has a copy of the text. */
    struct pz_settings *settings; /* The options of earlier rows have been parsed. */
};

/* ---- Parsers that any option can use ---- */

static bool parse_absolute_path(const struct parsing *parsing, struct pz_error *error)
{
    if (*parsing->text && *parsing->text != '/')
        return pz_refuse(error, EINVAL, "%s must be an absolute path, not '%.200s'",
                         parsing->option->noun, parsing->text);
    return true;
}

/* Reads a quantity of one dimension, rounded down. A number with no unit counts in `bare_unit`. */
static bool read_amount(const char *text, enum pz_dimension dimension, uint64_t bare_unit,
                        uint64_t *amount)
{
    struct pz_quantity quantity;
    if (!pz_parse_quantity(text, dimension | PZ_UNIT_NONE, &quantity))
        return false;
    if (quantity.dimension == PZ_UNIT_NONE)
        quantity.unit_size = bare_unit;
    bool is_exact;
    if (!pz_quantity_as_integer(&quantity, amount, &is_exact))
        return false;
    return is_exact || dimension != PZ_UNIT_COUNT;
}

static bool parse_count(const struct parsing *parsing, struct pz_error *error)
{
    uint64_t count = parsing->option->otherwise;
    if (*parsing->text) {
        /* The first of these also takes hexadecimal. */
        bool is_number = pz_parse_number(parsing->text, &count) ||
                         read_amount(parsing->text, PZ_UNIT_COUNT, 1, &count);
        if (!is_number || count == 0 || count > UINT32_MAX)
            return pz_refuse(error, EINVAL, "%s is a whole number from 1, not '%.200s'",
                             parsing->option->noun, parsing->text);
    }
    parsing->setting->count = count;
    parsing->setting->is_default = count == parsing->option->otherwise;
    return true;
}

static bool parse_duration(const struct parsing *parsing, struct pz_error *error)
{
    const uint64_t second_ns = 1000000000;
    uint64_t ns = parsing->option->otherwise;
    if (*parsing->text && !read_amount(parsing->text, PZ_UNIT_TIME, second_ns, &ns))
        return pz_refuse(error, EINVAL, "'%.200s' is not %s; give one such as 2s, 500ms or 1min",
                         parsing->text, parsing->option->noun);
    parsing->setting->ns = (int64_t)ns;
    parsing->setting->is_default = ns == parsing->option->otherwise;
    return true;
}

/* The words are those of session/option_kinds.py. */
static bool is_on(const char *text)
{
    static const char *const off[] = {"", "0", "false", "f", "no", "n", "off"};
    for (size_t at = 0; at < pz_length(off); at++)
        if (!strcasecmp(text, off[at]))
            return false;
    return true;
}

static bool parse_switch(const struct parsing *parsing, struct pz_error *error)
{
    (void)error;
    parsing->setting->is_on = is_on(parsing->text);
    return true;
}

/* ---- Parsers of one option each ---- */

static bool parse_output(const struct parsing *parsing, struct pz_error *error)
{
    const char *directory = parsing->text;
    if (!*directory)
        return pz_refuse(error, EINVAL, "the recording's directory needs a name");
    if (*directory == '/')
        return true;
    char base[PATH_MAX];
    if (!getcwd(base, sizeof base))
        return pz_refuse(error, errno, "cannot find the working directory: %s", strerror(errno));
    const char *separator = strcmp(base, "/") ? "/" : "";
    if (snprintf(parsing->setting->text, PATH_MAX, "%s%s%s", base, separator, directory) >=
        PATH_MAX)
        return pz_refuse(error, ENAMETOOLONG, "the recording's path is too long");
    return true;
}

static bool parse_run_id(const struct parsing *parsing, struct pz_error *error)
{
    if (strlen(parsing->text) > PZ_MAX_RUN_ID_BYTES || strchr(parsing->text, '\n'))
        return pz_refuse(error, EINVAL, "a run id is one line of at most %d bytes",
                         PZ_MAX_RUN_ID_BYTES);
    if (*parsing->text)
        return true;
    struct pz_launcher launcher = pz_find_launcher();
    if (*launcher.job)
        strcpy(parsing->setting->text, launcher.job);
    else
        sprintf(parsing->setting->text, "%" PRIx64 "-%d", (uint64_t)pz_system_wall_ns(),
                (int)getpid());
    return true;
}

/* A named event may have the label of a default counter only if it is that counter. */
static bool check_label(const struct pz_event *event, struct pz_error *error)
{
    for (enum pz_default_event other = 0; other < PZ_DEFAULT_EVENTS; other++)
        if (!strcmp(event->label, pz_default_event_names[other]) &&
            pz_default_event_of(event) != other)
            return pz_refuse(error, EINVAL, "every call has %s already; give %s another label",
                             event->label, event->name);
    return true;
}

static bool parse_events(const struct parsing *parsing, struct pz_error *error)
{
    struct pz_settings *settings = parsing->settings;
    settings->counters = strcasecmp(parsing->text, "none") != 0;
    if (!pz_events_parse(&settings->events, settings->counters ? parsing->text : "", error)) {
        if (error->number != ENOENT)
            return false;
        struct pz_error unknown = *error; /* Its message is the name that was not found. */
        char advice[PZ_PROBLEM_BYTES];
        pz_advise_on_unknown(advice, unknown.message);
        return pz_refuse(error, EINVAL, "there is no event '%.300s'; %s", unknown.message, advice);
    }
    for (size_t at = 0; at < settings->events.count; at++)
        if (!check_label(&settings->events.items[at], error))
            return false;
    return pz_check_read_method(error);
}

static bool parse_scope(const struct parsing *parsing, struct pz_error *error)
{
    struct pz_settings *settings = parsing->settings;
    const char *scope = parsing->text;
    settings->whole_process = !strcmp(scope, "process");
    if (!*scope || !strcmp(scope, "thread"))
        return true;
    if (!settings->whole_process)
        return pz_refuse(error, EINVAL, "the scope is 'thread' or 'process', not '%.200s'", scope);
    if (!settings->counters)
        return pz_refuse(error, EINVAL,
                         "the scope is that of the counters, so it cannot go with events 'none'");
    if (settings->events.count > PZ_MAX_EVENTS_OF_PROCESS)
        return pz_refuse(error, EINVAL, "at most %d events can be counted for the whole process",
                         PZ_MAX_EVENTS_OF_PROCESS);
    return true;
}

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static bool parse_size_limit(const struct parsing *parsing, struct pz_error *error)
{
    uint64_t bytes = pz_is_in_memory(parsing->settings) ? 32 * MIB : GIB;
    if (*parsing->text && (!read_amount(parsing->text, PZ_UNIT_SIZE, 1, &bytes) || bytes < MIB))
        return pz_refuse(error, EINVAL,
                         "'%.200s' is not a size limit; give 1M or more, such as 256M or 2G",
                         parsing->text);
    parsing->setting->bytes = bytes;
    return true;
}

/* ---- The table ---- */

#define ROW(field, name, ...)                                                                      \
    {.offset = offsetof(struct pz_settings, field), .variable = name, __VA_ARGS__},
static const struct option table[] = {PZ_OPTIONS(ROW)};

static struct pz_setting *setting_of(const struct pz_settings *settings,
                                     const struct option *option)
{
    return (struct pz_setting *)((char *)settings + option->offset);
}

static const char *text_given(const struct pz_options *options, const char *variable)
{
    for (size_t at = 0; at < options->count; at++)
        if (!strcmp(options->given[at].variable, variable))
            return options->given[at].text;
    const char *inherited = options->rest_from_environment ? secure_getenv(variable) : NULL;
    return inherited ? inherited : "";
}

/* PERFZONE_WRITE is a switch of the machine rather than an option of one recording. storage/file.c
 * reads it. */
static bool check_write_mode(struct pz_error *error)
{
    const char *mode = getenv("PERFZONE_WRITE");
    if (mode && *mode && strcmp(mode, "mapped") && strcmp(mode, "buffered"))
        return pz_refuse(error, EINVAL, "PERFZONE_WRITE is 'mapped' or 'buffered', not '%.200s'",
                         mode);
    return true;
}

bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error)
{
    if (!check_write_mode(error))
        return false;
    for (size_t row = 0; row < pz_length(table); row++) {
        const struct option *option = &table[row];
        const char *text = text_given(options, option->variable);
        if (strlen(text) >= PZ_MAX_OPTION_BYTES)
            return pz_refuse(error, EINVAL, "'%.80s...' is too long; an option has under %d bytes",
                             text, PZ_MAX_OPTION_BYTES);
        struct pz_setting *setting = setting_of(settings, option);
        strcpy(setting->text, text);
        setting->is_default = !*text;
        struct parsing parsing = {option, text, setting, settings};
        if (option->parse && !option->parse(&parsing, error))
            return false;
    }
    return true;
}

bool pz_environment_asks_for_recording(void)
{
    const char *output = secure_getenv("PERFZONE_OUTPUT");
    return output && *output;
}

bool pz_environment_asks_for_nvtx(void)
{
    const char *nvtx = secure_getenv("PERFZONE_NVTX");
    return nvtx && is_on(nvtx) && secure_getenv(PZ_NVTX_VARIABLE);
}

void pz_settings_note_properties(const struct pz_settings *settings,
                                 void (*note)(const char *property, struct pz_text value))
{
    for (size_t row = 0; row < pz_length(table); row++) {
        const struct pz_setting *setting = setting_of(settings, &table[row]);
        if (table[row].property && !setting->is_default)
            note(table[row].property, pz_text_of(setting->text));
    }
}

static void export(const char *variable, const char *value)
{
    const char *present = getenv(variable);
    if (!present || strcmp(present, value))
        setenv(variable, value, true);
}

void pz_settings_export(const struct pz_settings *settings)
{
    export("PERFZONE_OUTPUT", settings->output.text);
    export("PERFZONE_RUN_ID", settings->run_id.text);
}
