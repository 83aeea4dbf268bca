/* The process's strings and zones. They outlive a recording, and each new one defines them all.
 * private.h has the functions that add to them. */
#ifndef PZ_NAMES_H
#define PZ_NAMES_H

#include "record/private.h"

/* Both need the lock. */
const char *pz_zone_name(uint32_t zone);
void pz_define_all_names(void);

#endif
