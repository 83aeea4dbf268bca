/* DynoGraph's region hooks, as perfzone provides them. Each region writes one line of JSON to
 * HOOKS_FILENAME, and is a zone in any recording. Regions do not nest. */
#ifndef PERFZONE_HOOKS_C_H
#define PERFZONE_HOOKS_C_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void hooks_region_begin(const char *name);
void hooks_region_end(void);

/* From any thread. */
void hooks_traverse_edges(uint64_t edges);

/* In every later line. The integer `trial` chooses the group of events. */
void hooks_set_attr_i64(const char *key, int64_t value);
void hooks_set_attr_u64(const char *key, uint64_t value);
void hooks_set_attr_f64(const char *key, double value);
void hooks_set_attr_str(const char *key, const char *value);

/* In the next line only. DynoGraph has these in C++ alone. */
void hooks_set_stat_i64(const char *key, int64_t value);
void hooks_set_stat_u64(const char *key, uint64_t value);
void hooks_set_stat_f64(const char *key, double value);
void hooks_set_stat_str(const char *key, const char *value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
