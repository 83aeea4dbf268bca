/* DynoGraph's Hooks class, over the functions of hooks_c.h. */
#ifndef PERFZONE_HOOKS_H
#define PERFZONE_HOOKS_H

#include <string>
#include <type_traits>

#include "hooks_c.h"

/* clang-format off */
class Hooks {
    using Text = const std::string &;
    template <class T> using IfSigned = typename std::enable_if<std::is_integral<T>::value && std::is_signed<T>::value>::type;
    template <class T> using IfUnsigned = typename std::enable_if<std::is_unsigned<T>::value>::type;

public:
    static Hooks &getInstance()
    {
        static Hooks instance;
        return instance;
    }

    void region_begin(Text name) { hooks_region_begin(name.c_str()); }
    void region_end() { hooks_region_end(); }
    void traverse_edges(uint64_t edges) { hooks_traverse_edges(edges); }

    template <class T> IfSigned<T> set_attr(Text key, T value) { hooks_set_attr_i64(key.c_str(), value); }
    template <class T> IfUnsigned<T> set_attr(Text key, T value) { hooks_set_attr_u64(key.c_str(), value); }
    void set_attr(Text key, double value) { hooks_set_attr_f64(key.c_str(), value); }
    void set_attr(Text key, Text value) { hooks_set_attr_str(key.c_str(), value.c_str()); }

    template <class T> IfSigned<T> set_stat(Text key, T value) { hooks_set_stat_i64(key.c_str(), value); }
    template <class T> IfUnsigned<T> set_stat(Text key, T value) { hooks_set_stat_u64(key.c_str(), value); }
    void set_stat(Text key, double value) { hooks_set_stat_f64(key.c_str(), value); }
    void set_stat(Text key, Text value) { hooks_set_stat_str(key.c_str(), value.c_str()); }

    Hooks(const Hooks &) = delete;
    Hooks &operator=(const Hooks &) = delete;

private:
    Hooks() = default;
};
/* clang-format on */

#endif
