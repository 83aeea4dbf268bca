/* A recording's options, checked and made independent of the working directory. */
#ifndef PZ_SETTINGS_H
#define PZ_SETTINGS_H

#include <limits.h>

#include <string.h>

#include "record/directory.h"

enum { PZ_MAX_OPTION_BYTES = PATH_MAX };

struct pz_settings {
    char text[PZ_OPTIONS][PZ_MAX_OPTION_BYTES];
    bool counters;
    struct pz_events events;
    bool whole_process;
    uint64_t counter_sample;
    uint64_t group_size; /* or 0 */
    int64_t pass;        /* or -1 */
    uint64_t max_bytes;
    int64_t skip_ns;
};

bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error);

/* False if the environment asks for no recording. */
bool pz_options_from_environment(struct pz_options *options);

/* Lets child processes join the recording. */
void pz_settings_export(const struct pz_settings *settings);

static inline bool pz_is_in_memory(const struct pz_settings *settings)
{
    return !strcmp(settings->text[PZ_OPTION_OUTPUT], PZ_IN_MEMORY);
}

#endif
