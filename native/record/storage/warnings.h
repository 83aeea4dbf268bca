/* Tells the user once, and keeps the message in the recording. Lock held throughout. */
#ifndef PZ_RECORD_WARNINGS_H
#define PZ_RECORD_WARNINGS_H

#include <stdbool.h>

#include "support/compiler.h"
/* Starts afresh for a new recording. */
void pz_warnings_reset(void);

/* Says nothing if this very message has been given before. */
void pz_warn(const char *format, ...) PZ_PRINTF(1);

/* For a limit that can be hit on every call: whether a warning about it is still worth the lock,
 * which this alone does not need. */
enum pz_limit {
    PZ_LIMIT_NAMES,
    PZ_LIMIT_DEPTH,
    PZ_LIMIT_TAG,
    PZ_LIMIT_NULL_NAME,
    PZ_LIMIT_SIZE,
    PZ_LIMIT_DISABLED,
    PZ_LIMITS
};
bool pz_first_time_past(enum pz_limit limit);

/* Reports why the file stopped growing. */
void pz_warn_of_failure(void);

#endif
