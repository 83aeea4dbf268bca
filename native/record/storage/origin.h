/* Finds when a recording began, for a process that may have joined it later. */
#ifndef PZ_RECORD_ORIGIN_H
#define PZ_RECORD_ORIGIN_H

#include <stdint.h>

/* How long ago the recording's first file was made, going by the hosts' wall clocks. It is 0 if
 * that cannot be found. Needs the lock. */
int64_t pz_recording_age_ns(const char *directory);

#endif
