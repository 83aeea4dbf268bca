/* Gives each attempt of a job a recording of its own: DIR, and then DIR/attempt-2 and so on. */
#ifndef PZ_RECORD_ATTEMPTS_H
#define PZ_RECORD_ATTEMPTS_H

#include "record/base/settings.h"

/* Claims the directory of this process's attempt, and makes it the settings' output. */
bool pz_attempt_claim(struct pz_settings *settings, struct pz_error *error);

#endif
