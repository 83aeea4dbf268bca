/* Masks the passwords and tokens in a command line. The recorder does so before it writes one, and
 * the reader does so again for the sake of older recordings. */
#ifndef PZ_SUPPORT_SECRETS_H
#define PZ_SUPPORT_SECRETS_H

#include <stddef.h>

/* Takes arguments that each end in a NUL, unless the last has been cut short. Returns a copy with
 * *** in place of each secret, for the caller to free, or NULL if there is no memory. */
char *pz_mask_command(const char *command, size_t size, size_t *masked_size);

#endif
