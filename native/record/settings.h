/* A recording's options, checked and made independent of the working directory. */
#ifndef PZ_SETTINGS_H
#define PZ_SETTINGS_H

#include <limits.h>

#include "record/directory.h"

struct pz_settings {
    char directory[PATH_MAX];
    char run_id[PZ_MAX_RUN_ID_BYTES + 1];
    char events[1024];
    bool counters;
};

bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error);

/* False if the environment asks for no recording. */
bool pz_options_from_environment(struct pz_options *options);

/* Lets child processes join the recording. */
void pz_settings_export(const struct pz_settings *settings);

#endif
