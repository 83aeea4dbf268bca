/* perfzone: mark the parts of a C or C++ program to measure.
 *
 *     void step(void)
 *     {
 *         PZ_ZONE("step");                  // ends with the enclosing scope
 *         pz_call call = pz_begin("solve");
 *         solve();
 *         pz_end(call);
 *     }
 *
 * A process records when PERFZONE_OUTPUT names a directory, as under `perfzone run`. Otherwise the
 * marks do nothing. Any thread may use them, but not a signal handler. Defining PERFZONE_DISABLE
 * compiles them away, and the program then needs no library.
 */
#ifndef PERFZONE_H
#define PERFZONE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One open call. Its fields are private. */
typedef struct pz_call {
    uint64_t key_;
    uint64_t zone_;
} pz_call;

#ifdef PERFZONE_DISABLE

static inline pz_call pz_no_call_(void)
{
    pz_call none = {0, 0};
    return none;
}

#define pz_begin(name) ((void)sizeof(name), pz_no_call_())
#define pz_end(call) ((void)(call))
#define PZ_ZONE(name) ((void)0)

#else

#define PZ_API_ __attribute__((visibility("default")))

/* Opens a call of the zone `name`, which is copied and may be made at run time. */
PZ_API_ pz_call pz_begin(const char *name);

/* Closes the call that pz_begin returned. */
PZ_API_ void pz_end(pz_call call);

/* Records a call from here to the end of the scope. `name` must be a string literal, which saves
 * looking it up on every call. */
#define PZ_ZONE(name) PZ_ZONE_NUMBERED_("" name, __COUNTER__)

/* The rest serves the macros. Do not use it directly. */

typedef struct pz_site {
    const char *name_;
    const char *file_;
    uint32_t line_;
    uint32_t zone_;
} pz_site;

PZ_API_ pz_call pz_begin_at(const char *name, const char *file, uint32_t line);
PZ_API_ pz_call pz_begin_site(pz_site *site);

static inline void pz_end_scope_(const pz_call *call) { pz_end(*call); }

#define pz_begin(name) pz_begin_at(name, __FILE__, __LINE__)

#define PZ_ZONE_NUMBERED_(name, number) PZ_ZONE_DECLARE_(name, number)
#define PZ_ZONE_DECLARE_(name, number)                                                             \
    static pz_site pz_site_##number = {name, __FILE__, __LINE__, 0};                               \
    __attribute__((cleanup(pz_end_scope_), unused)) const pz_call pz_call_##number =               \
        pz_begin_site(&pz_site_##number)

#endif

#ifdef __cplusplus
}
#endif

#endif
