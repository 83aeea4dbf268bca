/* The options of a recording, and the settings that they become once parsed and checked. */
#ifndef PZ_RECORD_SETTINGS_H
#define PZ_RECORD_SETTINGS_H

#include <limits.h>
#include <string.h>

#include "record/private.h"

enum { PZ_MAX_OPTION_BYTES = PATH_MAX, PZ_MAX_RUN_ID_BYTES = 255 };

/* Every option that the recorder reads, in the order in which they are checked. This is the only
 * place in C where one is declared: a row gives both a field of struct pz_settings and an entry of
 * the table in settings.c.
 *
 * The first two columns are the field and the environment variable. The rest fill in that entry:
 *   .parse      a function in settings.c; without one, the option is plain text
 *   .noun       what an error message calls the value
 *   .otherwise  the number to use if the option is not given
 *   .property   the name under which the recording notes the option, unless it has its default */
#define PZ_OPTIONS(OPTION)                                                                         \
    OPTION(local_dir, "PERFZONE_LOCAL_DIR", .parse = parse_absolute_path,                          \
           .noun = "the local directory")                                                          \
    OPTION(output, "PERFZONE_OUTPUT", .parse = parse_output)                                       \
    OPTION(run_id, "PERFZONE_RUN_ID", .parse = parse_run_id)                                       \
    OPTION(event_names, "PERFZONE_EVENTS", .parse = parse_events)                                  \
    OPTION(scope, "PERFZONE_SCOPE", .parse = parse_scope)                                          \
    OPTION(counter_sample, "PERFZONE_COUNTER_SAMPLE", .parse = parse_count,                        \
           .noun = "the counter sample", .otherwise = 1, .property = "counter-sample")             \
    OPTION(group_size, "PERFZONE_GROUP_SIZE", .parse = parse_count, .noun = "the size of a group") \
    OPTION(pass, "_PERFZONE_PASS", .parse = parse_count, .noun = "the pass")                       \
    OPTION(max_size, "PERFZONE_MAX_SIZE", .parse = parse_size_limit)                               \
    OPTION(paused, "PERFZONE_PAUSED", .parse = parse_switch)                                       \
    OPTION(attached, "_PERFZONE_ATTACHED", .parse = parse_count, .noun = "the hold")               \
    OPTION(one_attempt, "_PERFZONE_ONE_ATTEMPT", .parse = parse_switch)                            \
    OPTION(nvtx, "PERFZONE_NVTX", .parse = parse_switch)                                           \
    OPTION(only, "PERFZONE_ONLY", .property = "only")                                              \
    OPTION(skip_start, "PERFZONE_SKIP_START", .parse = parse_duration, .noun = "a time to skip",   \
           .property = "skip-start")

/* The value of one option. */
struct pz_setting {
    char text[PZ_MAX_OPTION_BYTES];
    union { /* The parser decides which of these it is. */
        uint64_t count;
        uint64_t bytes;
        int64_t ns;
        bool is_on;
    };
    bool is_default;
};

struct pz_settings {
#define PZ_FIELD(field, ...) struct pz_setting field;
    PZ_OPTIONS(PZ_FIELD)
#undef PZ_FIELD

    /* These follow from `event_names` and `scope`. */
    bool counters; /* False if only time is recorded. */
    struct pz_events events;
    bool whole_process;
};

/* Makes the output's path absolute, and chooses a run id if none is given. */
bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error);

bool pz_environment_asks_for_recording(void);

/* Whether the process runs under an NVTX tool, and its zones are to be sent there. */
bool pz_environment_asks_for_nvtx(void);

/* Calls `note` for each option that has a property and does not have its default. */
void pz_settings_note_properties(const struct pz_settings *settings,
                                 void (*note)(const char *property, struct pz_text value));

/* Sets the environment variables that let child processes join the recording. */
void pz_settings_export(const struct pz_settings *settings);

static inline bool pz_is_in_memory(const struct pz_settings *settings)
{
    return !strcmp(settings->output.text, PZ_IN_MEMORY);
}

#endif
