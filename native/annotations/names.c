/* Interns names, up to a limit. */
#include "annotations/names.h"

#include <stdlib.h>

#include "annotations/lock.h"
#include "support/set.h"

/* A library that makes names without end must leave room for the program's own zones. */
enum { MAX_NAMES = PZ_MAX_ZONES / 2, MAX_BYTES = 16 << 20, SPARE_NAMES = 1024 };

/* Changed only under the lock, and read without it. */
static struct {
    struct pz_set set;
    struct pz_name *by_number[1 + MAX_NAMES + SPARE_NAMES];
    size_t bytes;
    bool is_full; /* but for the spare names */
} names;

static struct pz_name overflow = {
    .text = {PZ_OVERFLOW_ZONE_NAME, sizeof PZ_OVERFLOW_ZONE_NAME - 1},
    .itt = {true, {.text = PZ_OVERFLOW_ZONE_NAME, .name = &overflow}},
};

PZ_INLINE bool matches(const void *item, const void *wanted)
{
    const struct pz_text *a = &((const struct pz_name *)item)->text, *b = wanted;
    return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

/* Returns NULL past the limit. Needs the lock. */
static struct pz_name *add(struct pz_text text, uint64_t hash)
{
    struct pz_name *name = pz_set_find(&names.set, hash, matches, &text);
    if (name || names.set.count == MAX_NAMES + SPARE_NAMES)
        return name;
    name = calloc(1, sizeof *name + text.size + 1);
    if (!name)
        return NULL;
    const char *bytes = memcpy(name + 1, text.bytes, text.size);
    *name = (struct pz_name){
        .hash = hash,
        .text = {bytes, text.size},
        .number = (uint32_t)names.set.count + 1,
        .itt = {true, {.text = bytes, .name = name}},
    };
    pz_release(&names.by_number[name->number], name);
    if (!pz_set_add(&names.set, name)) {
        pz_store(&names.by_number[name->number], NULL);
        free(name);
        return NULL;
    }
    names.bytes += text.size;
    pz_store(&names.is_full, names.set.count >= MAX_NAMES || names.bytes >= MAX_BYTES);
    return name;
}

static PZ_NOINLINE struct pz_name *add_if_room(struct pz_text text, uint64_t hash,
                                               bool may_be_spare)
{
    struct pz_name *name = NULL;
    if (may_be_spare || !pz_load(&names.is_full)) {
        struct pz_overhead overhead = pz_private_overhead_begin();
        pz_lock_tables();
        name = add(text, hash);
        pz_unlock_tables();
        pz_private_overhead_end(overhead);
    }
    if (!name)
        pz_private_too_many_names(text);
    return name ? name : &overflow;
}

PZ_INLINE struct pz_name *find_or_add(struct pz_text text, bool may_be_spare)
{
    if (pz_unlikely(!text.size))
        text = (struct pz_text){"(unnamed)", strlen("(unnamed)")};
    /* The one byte too many has the recorder cut the name properly, and warn. */
    text.size = pz_min(text.size, PZ_MAX_NAME_BYTES + 1);
    uint64_t hash = pz_hash_of_name(text);
    struct pz_name *name = pz_set_find(&names.set, hash, matches, &text);
    return pz_likely(name) ? name : add_if_room(text, hash, may_be_spare);
}

struct pz_name *pz_name_of(struct pz_text text) { return find_or_add(text, false); }

struct pz_name *pz_name_of_string(const char *text)
{
    return pz_name_of((struct pz_text){text, text ? strlen(text) : 0});
}

struct pz_name *pz_name_of_group(const char *text)
{
    return find_or_add((struct pz_text){text, text ? strlen(text) : 0}, true);
}

struct pz_name *pz_name_by_number(uint32_t number)
{
    if (number >= pz_length(names.by_number))
        return NULL;
    return number ? pz_acquire(&names.by_number[number]) : &overflow;
}
