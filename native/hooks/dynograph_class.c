/* The members of DynoGraph's Hooks class under their mangled names, so that a program which was
 * compiled against DynoGraph's own header needs only to be linked again. This library so stays free
 * of C++. A std::string is passed by address, and in libstdc++ starts with a pointer to its text.
 */

#include <hooks_c.h>

#include "support/compiler.h"

typedef const char *const *string;

#define STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define MEMBER(type, name, mangled, ...)                                                           \
    PZ_EXPORT type name(__VA_ARGS__) __asm__("_ZN5Hooks" mangled);                                 \
    type name(__VA_ARGS__)
#define THIS __attribute__((unused)) void *self

/* clang-format off */
MEMBER(void *, get_instance, "11getInstanceEv", void) { static void *instance; return &instance; }
MEMBER(void, begin, "12region_beginE" STRING, THIS, string name) { hooks_region_begin(*name); }
MEMBER(void, end, "10region_endEv", THIS) { hooks_region_end(); }
MEMBER(void, traverse, "14traverse_edgesEm", THIS, uint64_t edges) { hooks_traverse_edges(edges); }

#define SETTERS(what) \
    MEMBER(void, what##_i, "8set_" #what "E" STRING "l", THIS, string key, int64_t value) { hooks_set_##what##_i64(*key, value); } \
    MEMBER(void, what##_u, "8set_" #what "E" STRING "m", THIS, string key, uint64_t value) { hooks_set_##what##_u64(*key, value); } \
    MEMBER(void, what##_f, "8set_" #what "E" STRING "d", THIS, string key, double value) { hooks_set_##what##_f64(*key, value); } \
    MEMBER(void, what##_s, "8set_" #what "E" STRING "S5_", THIS, string key, string value) { hooks_set_##what##_str(*key, *value); }

SETTERS(attr)
SETTERS(stat)
/* clang-format on */
