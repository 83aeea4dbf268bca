/* Chooses zones by name for --only and --roi. src/perfzone/analysis/naming.py has the rules. */
#ifndef PZ_RECORD_PATTERNS_H
#define PZ_RECORD_PATTERNS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a zone with that name and those flags fits one of `patterns`, which have a shell's
 * wildcards and are separated by commas. The list must be shorter than PZ_MAX_OPTION_BYTES. */
bool pz_name_matches(const char *name, uint32_t flags, const char *patterns);

#endif
