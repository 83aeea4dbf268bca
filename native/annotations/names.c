/* Interns names, up to a limit. */
#include "annotations/names.h"

#include <pthread.h>
#include <stdlib.h>

#include "allocations/own.h"
#include "support/set.h"

enum { MAX_NAMES = PZ_MAX_ZONES / 2, MAX_BYTES = 16 << 20 };

/* Changed only under the mutex. The set may be searched without it. */
static struct {
    pthread_mutex_t mutex;
    struct pz_set set;
    size_t bytes;
} names = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static struct pz_name overflow = {
    .text = {PZ_OVERFLOW_ZONE_NAME, sizeof PZ_OVERFLOW_ZONE_NAME - 1},
    .itt = {true, {.text = PZ_OVERFLOW_ZONE_NAME, .name = &overflow}},
};

static uint64_t hash_of(struct pz_text text)
{
    uint64_t hash = text.size;
    for (size_t at = 0; at < text.size; at++)
        hash = (hash ^ (unsigned char)text.bytes[at]) * 0x100000001b3u;
    return hash ^ hash >> 32;
}

static bool matches(const void *item, const void *wanted)
{
    const struct pz_text *a = &((const struct pz_name *)item)->text, *b = wanted;
    return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

static struct pz_name *add(struct pz_text text, uint64_t hash)
{
    struct pz_name *name = pz_set_find(&names.set, hash, matches, &text);
    if (name || names.set.count == MAX_NAMES || names.bytes + text.size > MAX_BYTES)
        return name;
    PZ_OWN_ALLOCATIONS;
    name = calloc(1, sizeof *name + text.size + 1);
    if (!name)
        return NULL;
    const char *bytes = memcpy(name + 1, text.bytes, text.size);
    *name = (struct pz_name){
        .hash = hash, .text = {bytes, text.size}, .itt = {true, {.text = bytes, .name = name}}};
    if (!pz_set_add(&names.set, name)) {
        free(name);
        return NULL;
    }
    names.bytes += text.size;
    return name;
}

struct pz_name *pz_name_of(struct pz_text text)
{
    uint64_t hash = hash_of(text);
    struct pz_name *name = pz_set_find(&names.set, hash, matches, &text);
    if (name)
        return name;
    pthread_mutex_lock(&names.mutex);
    name = add(text, hash);
    pthread_mutex_unlock(&names.mutex);
    if (!name)
        pz_private_too_many_names(text);
    return name ? name : &overflow;
}

struct pz_name *pz_name_of_string(const char *text)
{
    return pz_name_of(text ? (struct pz_text){text, strlen(text)} : (struct pz_text){"", 0});
}
