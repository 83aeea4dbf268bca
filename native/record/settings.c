#include "record/settings.h"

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
    if (snprintf(settings->directory, PATH_MAX, "%s%s%s", base, *base && base[1] ? "/" : "",
                 directory) >= PATH_MAX)
        return pz_refuse(error, ENAMETOOLONG, "the recording's path is too long");
    return true;
}

static bool parse_run_id(struct pz_settings *settings, const char *run_id, struct pz_error *error)
{
    if (!run_id || !*run_id)
        sprintf(settings->run_id, "%" PRIx64 "-%d", (uint64_t)pz_system_wall_ns(), (int)getpid());
    else if (strlen(run_id) > PZ_MAX_RUN_ID_BYTES || strchr(run_id, '\n'))
        return pz_refuse(error, EINVAL, "a run id is one line of at most %d bytes",
                         PZ_MAX_RUN_ID_BYTES);
    else
        strcpy(settings->run_id, run_id);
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
    char list[sizeof settings->events], *rest;
    if (snprintf(list, sizeof list, "%s", events ? events : "") >= (int)sizeof list)
        return pz_refuse(error, EINVAL, "the list of events is too long");
    strcpy(settings->events, list);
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

bool pz_settings_parse(struct pz_settings *settings, const struct pz_options *options,
                       struct pz_error *error)
{
    const char *mode = getenv("PERFZONE_WRITE");
    if (mode && *mode && strcmp(mode, "mapped") && strcmp(mode, "buffered"))
        return pz_refuse(error, EINVAL, "PERFZONE_WRITE is 'mapped' or 'buffered', not '%.200s'",
                         mode);
    return parse_directory(settings, options->directory, error) &&
           parse_run_id(settings, options->run_id, error) &&
           parse_events(settings, options->events, error);
}

bool pz_options_from_environment(struct pz_options *options)
{
    *options = (struct pz_options){secure_getenv("PERFZONE_OUTPUT"), getenv("PERFZONE_RUN_ID"),
                                   getenv("PERFZONE_EVENTS")};
    return options->directory && *options->directory;
}

static void export(const char *variable, const char *value)
{
    const char *present = getenv(variable);
    if (!present || strcmp(present, value))
        setenv(variable, value, true);
}

void pz_settings_export(const struct pz_settings *settings)
{
    export("PERFZONE_OUTPUT", settings->directory);
    export("PERFZONE_RUN_ID", settings->run_id);
}
