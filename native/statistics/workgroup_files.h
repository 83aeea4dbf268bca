/* Writes each thread's workgroups to a CSV file, as IREE's call hook does. */
#ifndef PZ_WORKGROUP_FILES_H
#define PZ_WORKGROUP_FILES_H

#include "statistics/workgroups.h"
#include "support/error.h"

/* Does nothing unless IREE_HOOK_OUTPUT_CSV names a directory for the files. */
bool pz_write_workgroup_files(const struct pz_workgroups *workgroups, struct pz_error *error);

#endif
