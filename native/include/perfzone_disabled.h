/* What perfzone.h becomes under PERFZONE_DISABLE. The marks do not evaluate their arguments. */
#ifndef PERFZONE_DISABLED_H
#define PERFZONE_DISABLED_H

int pz_never_called_(int, ...);
#define PZ_IGNORE_(...) ((void)sizeof(pz_never_called_(0, __VA_ARGS__)))

static inline pz_call pz_no_call_(void)
{
    pz_call none = {0, 0};
    return none;
}

/* clang-format off */
static inline int64_t pz_now_ns(void) { return -1; }
static inline void pz_stop_recording(void) {}
static inline int pz_nothing_(void) { return 0; }
/* clang-format on */

#define PZ_ZONE(name) ((void)0)
#define PZ_FUNCTION_ZONE() ((void)0)
#define pz_begin(name) (PZ_IGNORE_(name), pz_no_call_())
#define pz_begin_at(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_call_())
#define pz_end(call) ((void)(call))
#define pz_tag_int PZ_IGNORE_
#define pz_tag_uint PZ_IGNORE_
#define pz_tag_float PZ_IGNORE_
#define pz_tag_bool PZ_IGNORE_
#define pz_tag_text PZ_IGNORE_
#define pz_count PZ_IGNORE_
#define pz_set_attr_int PZ_IGNORE_
#define pz_set_attr_float PZ_IGNORE_
#define pz_set_attr_bool PZ_IGNORE_
#define pz_set_attr_text PZ_IGNORE_
#define pz_remove_attr PZ_IGNORE_
#define pz_set_thread_name PZ_IGNORE_
#define pz_set_enabled PZ_IGNORE_
#define pz_is_enabled(side) (PZ_IGNORE_(side), false)
#define pz_start_recording(...) (PZ_IGNORE_(__VA_ARGS__), pz_nothing_())

#endif
