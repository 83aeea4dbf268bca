/* Reads IREE's workgroups from a recording's directory, for a program that has no Python. */
#ifndef PZ_WORKGROUP_READING_H
#define PZ_WORKGROUP_READING_H

#include "statistics/workgroups.h"

/* Reads the finished workgroups of every process's file. It sets `is_incomplete` if some calls were
 * dropped or are damaged. Returns 0 or an errno. */
int pz_read_workgroups(struct pz_workgroups *workgroups, const char *directory,
                       bool *is_incomplete);

#endif
