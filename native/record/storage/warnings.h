/* Gives the user each warning once, and keeps it in the recording. */
#ifndef PZ_RECORD_WARNINGS_H
#define PZ_RECORD_WARNINGS_H

#include <stdbool.h>

#include "support/compiler.h"

/* Limits and mistakes that a program can run into on every call. */
enum pz_limit {
    PZ_LIMIT_NAMES,
    PZ_LIMIT_DEPTH,
    PZ_LIMIT_TAG,
    PZ_LIMIT_NULL_NAME,
    PZ_LIMIT_SIZE,
    PZ_LIMIT_DISABLED, /* the program has switched the perf events off */
    PZ_LIMIT_NO_RUN_DELAY,
    PZ_LIMITS
};

/* Returns true once for each limit in a recording. It needs no lock, so a caller can ask this first
 * and take the lock only to give the warning. */
bool pz_first_time_past(enum pz_limit limit);

/* ---- The rest need the lock. ---- */

/* Starts afresh for a new recording. */
void pz_warnings_reset(void);

/* It says nothing if this very message has been given before. */
void pz_warn(const char *format, ...) PZ_PRINTF(1);

/* Reports why the file stopped growing. */
void pz_warn_of_failure(void);

#endif
