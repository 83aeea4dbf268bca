/* The process's strings and zones. They outlive a recording, and each new one defines them all.
 * private.h has the functions that add to them. */
#ifndef PZ_RECORD_NAMES_H
#define PZ_RECORD_NAMES_H

#include "record/private.h"

extern PZ_HIDDEN bool pz_zone_left_out[PZ_MAX_ZONES];

/* The names of those that a simulator is to be told of. */
extern PZ_HIDDEN const char *pz_zone_of_interest[PZ_MAX_ZONES];

/* The rest need the lock. */
bool pz_string_is(uint32_t id, const char *text);
const char *pz_zone_name(uint32_t zone);

/* Unless `patterns` is empty, it leaves out the zones, now and later, that match none of them. */
void pz_define_all_names(const char *patterns);

#endif
