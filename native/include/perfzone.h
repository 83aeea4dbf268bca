/* perfzone: mark the parts of a C or C++ program to measure.
 *
 *     void step(void)
 *     {
 *         PZ_ZONE("step");                  // ends with the enclosing scope
 *         pz_call call = pz_begin("solve");
 *         pz_tag_int("rows", rows);
 *         solve();
 *         pz_end(call);
 *     }
 *
 * A process records when PERFZONE_OUTPUT names a directory, as under `perfzone run`, or after
 * pz_start_recording. Otherwise the marks do nothing. Any thread may use them, but not a signal
 * handler. All text is copied. A mistake prints one message, and the program goes on.
 *
 * Defining PERFZONE_DISABLE compiles it all away, and the program then needs no library.
 */
#ifndef PERFZONE_H
#define PERFZONE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One open call. Its fields are private. */
typedef struct pz_call {
    uint64_t key_;
    uint64_t zone_;
} pz_call;

typedef enum pz_side { PZ_CPU_ZONES, PZ_GPU_ZONES } pz_side;

#ifndef PERFZONE_DISABLE

#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define PZ_API_ __attribute__((visibility("default"), noplt))
#else
#define PZ_API_ __attribute__((visibility("default")))
#endif

/* ---- Zones ---- */

/* Opens a call of the zone `name`, which may be made at run time. */
PZ_API_ pz_call pz_begin(const char *name);

/* Closes the call that pz_begin returned. */
PZ_API_ void pz_end(pz_call call);

/* Records a call from here to the end of the scope. `name` must be a string literal, which saves
 * looking it up on every call. */
#define PZ_ZONE(name) PZ_ZONE_NUMBERED_("" name, __COUNTER__)

/* The same, at the same cost, with the name of the enclosing function. */
#define PZ_FUNCTION_ZONE() PZ_ZONE_NUMBERED_(__func__, __COUNTER__)

/* Tags and counts go on the thread's innermost open call. The last tag wins; counts add up. */
PZ_API_ void pz_tag_int(const char *key, int64_t value);
PZ_API_ void pz_tag_uint(const char *key, uint64_t value);
PZ_API_ void pz_tag_float(const char *key, double value);
PZ_API_ void pz_tag_bool(const char *key, bool value);
PZ_API_ void pz_tag_text(const char *key, const char *value);
PZ_API_ void pz_count(const char *key, int64_t amount);

/* An attribute tags every later call of the process. */
PZ_API_ void pz_set_attr_int(const char *key, int64_t value);
PZ_API_ void pz_set_attr_float(const char *key, double value);
PZ_API_ void pz_set_attr_bool(const char *key, bool value);
PZ_API_ void pz_set_attr_text(const char *key, const char *value);
PZ_API_ void pz_remove_attr(const char *key);

PZ_API_ void pz_set_thread_name(const char *name);

/* Both switches start on. Zones that are open still end as usual. */
PZ_API_ void pz_set_enabled(pz_side side, bool enabled);
PZ_API_ bool pz_is_enabled(pz_side side);

/* The recording's clock, CLOCK_MONOTONIC; -1 under PERFZONE_DISABLE. */
PZ_API_ int64_t pz_now_ns(void);

/* ---- Recording ---- */

/* Records into a new or empty directory, or with NULL into memory alone. `events` are as for
 * `perfzone run -e`, or NULL; other options come from their environment variables. Returns 0 or an
 * errno. EBUSY, which prints nothing, means that a recording is running already. */
PZ_API_ int pz_start_recording(const char *directory, const char *events);

/* Stops the one that pz_start_recording began. Exiting does that too. */
PZ_API_ void pz_stop_recording(void);

/* ---- The rest serves the macros. Do not use it directly. ---- */

typedef struct pz_site {
    const char *name_;
    const char *file_;
    uint32_t line_;
    uint32_t zone_;
    uint64_t reserved_;
} pz_site;

PZ_API_ pz_call pz_begin_at(const char *name, const char *file, uint32_t line);
PZ_API_ pz_call pz_begin_site(pz_site *site);

static inline void pz_end_scope_(const pz_call *call) { pz_end(*call); }

#define pz_begin(name) pz_begin_at(name, __FILE__, __LINE__)

#define PZ_ZONE_NUMBERED_(name, number) PZ_ZONE_DECLARE_(name, number)

/* The site's name is not numbered: in an inline function it must be the same in every file. */
#define PZ_ZONE_DECLARE_(name, number)                                                             \
    __attribute__((cleanup(pz_end_scope_), unused)) const pz_call pz_call_##number =               \
        pz_begin_site(__extension__({                                                              \
            static pz_site pz_site_ = {name, __FILE__, __LINE__, 0, 0};                            \
            &pz_site_;                                                                             \
        }))

#else
#include "perfzone_disabled.h"
#endif

#include "perfzone/counters.h"
#include "perfzone/frames.h"

#ifdef __cplusplus
}
#endif

#endif
