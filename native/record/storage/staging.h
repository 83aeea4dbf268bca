/* With a local directory set, files are written on the node's own disk, and moved into the
 * recording once they are finished. */
#ifndef PZ_RECORD_STAGING_H
#define PZ_RECORD_STAGING_H

#include <dirent.h>

#include "record/base/settings.h"

/* Makes this run's directory on that disk, and gives its path. Returns 0 or an errno. */
int pz_staging_open(const struct pz_settings *settings, char directory[PATH_MAX]);

/* Moves every file there that no process is writing, including those of killed processes. */
bool pz_staging_gather(const struct pz_settings *settings, struct pz_error *error);

/* Does the same for any directory, and with `should_list` adds the files to the roster. It stops at
 * the first failure, and returns 0 or an errno. */
int pz_move_finished_files(DIR *listing, const char *output, bool should_list);

#endif
