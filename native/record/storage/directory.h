/* Reserves a directory for one run, so that nothing is overwritten or silently merged. */
#ifndef PZ_RECORD_DIRECTORY_H
#define PZ_RECORD_DIRECTORY_H

#include <stdbool.h>

#include "support/error.h"

/* Creates the directory and its manifest, or finds that another process of this run already has.
 * If this run had made the directory before, the new manifest says so. Needs the lock. */
bool pz_directory_claim(const char *directory, const char *run_id, struct pz_error *error);

/* The same for a run that no other process knows of. This one does not need the lock. */
bool pz_directory_claim_new(const char *directory, const char *run_id, struct pz_error *error);

bool pz_directory_is_of_run(const char *directory, const char *run_id);

/* Whether this process inherited a recording that has since been ended by the one that began it. */
bool pz_directory_is_over(const char *directory);

#endif
