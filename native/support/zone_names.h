/* The names by which zones that share a name are told apart. src/perfzone/recording/names.py has
 * the same ones. */
#ifndef PZ_SUPPORT_ZONE_NAMES_H
#define PZ_SUPPORT_ZONE_NAMES_H

#define PZ_GPU_PREFIX "gpu:"
#define PZ_AUTOMATIC_PREFIX "automatic:"

/* What the garbage collector's zone is called where a zone of the user's is named "gc" too. */
#define PZ_COLLECTOR_ALIAS PZ_AUTOMATIC_PREFIX "gc"

#endif
