/* DynoGraph's region hooks, as perfzone provides them. Each region writes one line of JSON to
 * HOOKS_FILENAME, and is a zone in any recording. Regions do not nest.
 *
 * Defining PERFZONE_DISABLE makes each function an empty one, and the program then needs no
 * library.
 */
#ifndef PERFZONE_HOOKS_C_H
#define PERFZONE_HOOKS_C_H

#include <stdint.h>

#ifndef PERFZONE_DISABLE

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

#else

/* Unlike perfzone.h's marks these evaluate their arguments, since a program that was written for
 * DynoGraph may count on that, or take a function's address. */
/* clang-format off */
static inline void hooks_region_begin(const char *name) { (void)name; }
static inline void hooks_region_end(void) {}
static inline void hooks_traverse_edges(uint64_t edges) { (void)edges; }
static inline void hooks_set_attr_i64(const char *key, int64_t value) { (void)key, (void)value; }
static inline void hooks_set_attr_u64(const char *key, uint64_t value) { (void)key, (void)value; }
static inline void hooks_set_attr_f64(const char *key, double value) { (void)key, (void)value; }
static inline void hooks_set_attr_str(const char *key, const char *value) { (void)key, (void)value; }
static inline void hooks_set_stat_i64(const char *key, int64_t value) { (void)key, (void)value; }
static inline void hooks_set_stat_u64(const char *key, uint64_t value) { (void)key, (void)value; }
static inline void hooks_set_stat_f64(const char *key, double value) { (void)key, (void)value; }
static inline void hooks_set_stat_str(const char *key, const char *value) { (void)key, (void)value; }
/* clang-format on */

#endif

#endif
