/* Records a program's ranges as calls. NVTX and ITT are two fronts of this.
 *
 * A *pushed* range ends at the next pop of its thread and domain. A *started* one has an id, by
 * which any thread may end it. A domain is any address; the same name in NVTX and in ITT gives two.
 */
#ifndef PZ_ANNOTATIONS_RANGES_H
#define PZ_ANNOTATIONS_RANGES_H

#include "annotations/names.h"

/* ---- What both kinds share, in calls.c ---- */

extern PZ_HIDDEN struct pz_reception *pz_reception;

PZ_INLINE bool pz_is_receiving(void)
{
    return pz_load(pz_reception->generation) & 1 && !pz_load(&pz_reception->is_closed);
}

PZ_INLINE struct pz_range_caller pz_find_caller(bool is_begin)
{
    const struct pz_range_hooks *hooks = pz_acquire(&pz_reception->hooks);
    return hooks ? hooks->find_caller(is_begin) : (struct pz_range_caller){0};
}

uint32_t pz_zone_of_slowly(struct pz_name *name);

/* The zone for a range that is about to be recorded. */
PZ_INLINE uint32_t pz_zone_of(struct pz_name *name)
{
    uint32_t zone = pz_load(&name->zone);
    return pz_likely(zone && pz_load(&pz_reception->is_noted)) ? zone : pz_zone_of_slowly(name);
}

enum pz_range_tag { PZ_TAG_DOMAIN, PZ_TAG_CATEGORY, PZ_TAG_PAYLOAD, PZ_TAG_SIZES, PZ_TAG_MARK };

/* These tag the thread's innermost call. */
void pz_tag_range(enum pz_range_tag tag, struct pz_value value);
void pz_tag_range_with_text(enum pz_range_tag tag, struct pz_text text);

/* These are in the order of ITT's types of metadata. */
enum pz_number_type {
    PZ_UINT64 = 1,
    PZ_INT64,
    PZ_UINT32,
    PZ_INT32,
    PZ_UINT16,
    PZ_INT16,
    PZ_FLOAT32,
    PZ_FLOAT64
};

size_t pz_size_of_number(enum pz_number_type type);

/* Reads a number, which need not be aligned, as a value that has no key yet. */
struct pz_value pz_value_at(const void *address, enum pz_number_type type);

/* A mistake that a program may make again and again. Start from {0}. */
struct pz_mistake {
    const struct pz_name *first_name;
};

/* Gives a warning whose format has one %.200s. It always has the name that it had the first time,
 * so that a recording has it once. */
void pz_warn_of_mistake(struct pz_mistake *mistake, const char *format, const struct pz_name *name);

/* ---- Pushed ranges, in pushed.c ---- */

struct pz_pushed {
    int level;     /* how many of the thread's ranges in that domain it is inside */
    bool is_begun; /* It is the innermost call, and so may be tagged. */
};

/* Without a name, the range only holds a place for its pop. `id` is 0, or is to know it by. */
struct pz_pushed pz_push_range(const void *domain, struct pz_name *name, uint64_t id);

/* Returns the level of the range that it ends, or -1 if there is none. */
int pz_pop_range(const void *domain);

/* Whether the thread's innermost call is a range of that domain, with that id unless it is 0. */
bool pz_is_pushed_innermost(const void *domain, uint64_t id);

/* A mark is an empty range, which lies between these two. The first returns whether to tag it. */
bool pz_begin_mark(struct pz_name *name);
void pz_end_mark(void);

/* ---- Started ranges, in started.c ---- */

/* Returns whether the range is now the innermost call. Several open ones may have the same id. */
bool pz_start_range(uint64_t id, struct pz_name *name);
void pz_end_range(uint64_t id);

bool pz_is_started(uint64_t id);
bool pz_is_started_innermost(uint64_t id);

#endif
