/* An error: its number, and a message for the user. */
#ifndef PZ_ERROR_H
#define PZ_ERROR_H

#include <stdbool.h>

#include "support/compiler.h"

struct pz_error {
    int number; /* an errno; EINVAL for a bad option */
    char message[1024];
};

/* Fills in `error` and returns false. */
bool pz_refuse(struct pz_error *error, int number, const char *format, ...) PZ_PRINTF(3);

#endif
