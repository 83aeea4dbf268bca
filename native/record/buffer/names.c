/* Interns strings and zones. Finding a known one needs no lock, and adding one takes it. */
#include "record/buffer/names.h"

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/patterns.h"
#include "record/base/simulator_config.h"
#include "record/base/text.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/storage/space.h"
#include "record/storage/warnings.h"
#include "support/set.h"
#include "support/vector.h"

enum {
    MAX_STRINGS = 4 * PZ_MAX_ZONES,
    MAX_STRING_BYTES = 32 << 20, /* of all strings together */
    QUOTED_NAME_BYTES = 80,      /* how much of a name a warning shows */
};

struct string {
    uint64_t hash;
    uint32_t id;
    uint32_t size;
    char bytes[]; /* with a final NUL */
};

struct zone {
    uint64_t hash;
    uint32_t id;
    uint32_t line;
    uint32_t flags;
    const struct string *name;
    const struct string *file;
};

/* What identifies a zone: its name, and the place in the program that marks it. */
struct site {
    struct pz_text name;
    const char *file;
    uint32_t line;
    uint32_t flags;
};

uint32_t pz_task_call_zone;
bool pz_zone_left_out[PZ_MAX_ZONES];
const char *pz_zone_of_interest[PZ_MAX_ZONES];

/* Changed only under the lock. The two sets and `zones_are_full` may be read without it. Nothing is
 * ever removed or freed. */
static struct {
    struct pz_set string_set, zone_set;
    struct pz_vector strings, zones; /* of pointers; an id is the index plus one */
    size_t string_bytes;
    bool zones_are_full;
    const char *only; /* the patterns of the zones to record; NULL before the first recording */
} names;

/* The 64-bit FNV-1a hash, with its high half mixed into the low. */
static uint64_t hash_of(struct pz_text text, uint64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325u + seed;
    for (size_t at = 0; at < text.size; at++)
        hash = (hash ^ (unsigned char)text.bytes[at]) * 0x100000001b3u;
    return hash ^ hash >> 32;
}

static bool string_matches(const void *item, const void *wanted)
{
    const struct string *string = item;
    const struct pz_text *text = wanted;
    return string->size == text->size && !memcmp(string->bytes, text->bytes, text->size);
}

static bool zone_matches(const void *item, const void *wanted)
{
    const struct zone *zone = item;
    const struct site *site = wanted;
    return zone->line == site->line && zone->flags == site->flags &&
           string_matches(zone->name, &site->name) &&
           !strncmp(zone->file->bytes, site->file, PZ_MAX_NAME_BYTES);
}

static const struct string *find_string(struct pz_text text)
{
    return pz_set_find(&names.string_set, hash_of(text, 0), string_matches, &text);
}

static const struct zone *find_zone(const struct site *site)
{
    return pz_set_find(&names.zone_set, hash_of(site->name, site->line), zone_matches, site);
}

static void define_string(const struct string *string)
{
    pz_define(PZ_DEFINE_STRING, string->id, NULL, (struct pz_text){string->bytes, string->size});
}

static bool is_chosen(const char *name, uint32_t flags)
{
    bool chooses_all = !names.only || !*names.only;
    return chooses_all || pz_name_matches(name, flags, names.only);
}

/* Writes the zone's definition, and decides how this recording treats its calls. */
static void define_zone(const struct zone *zone)
{
    uint32_t fields[4] = {zone->name->id, zone->file->id, zone->line, zone->flags};
    pz_store(&pz_zone_left_out[zone->id], !is_chosen(zone->name->bytes, zone->flags));
    if (!(zone->flags & PZ_ZONE_REGION) && pz_simulator_wants(zone->name->bytes, false))
        pz_store(&pz_zone_of_interest[zone->id], zone->name->bytes);
    pz_define(PZ_DEFINE_ZONE, zone->id, fields, pz_text_of(""));
}

/* Enters a new item in its set and its list. Without memory, it frees the item and returns
 * false. */
static bool keep(struct pz_set *set, struct pz_vector *list, void *item)
{
    void **place = pz_vector_push(list, void *);
    if (place && pz_set_add(set, item)) {
        *place = item;
        return true;
    }
    if (place)
        list->count--;
    free(item);
    return false;
}

/* This and add_zone return NULL past a limit. They look the item up again, as another thread may
 * have added it before the lock was taken. */
static const struct string *add_string(struct pz_text text)
{
    const struct string *known = find_string(text);
    if (known)
        return known;
    if (names.strings.count == MAX_STRINGS || names.string_bytes + text.size > MAX_STRING_BYTES)
        return NULL;
    struct string *string = calloc(1, sizeof *string + text.size + 1);
    if (!string)
        return NULL;
    string->hash = hash_of(text, 0);
    string->id = (uint32_t)names.strings.count + 1;
    string->size = (uint32_t)text.size;
    memcpy(string->bytes, text.bytes, text.size);
    if (!keep(&names.string_set, &names.strings, string))
        return NULL;
    names.string_bytes += text.size;
    define_string(string);
    return string;
}

static const struct zone *add_zone(const struct site *site)
{
    const struct zone *known = find_zone(site);
    if (known)
        return known;
    if (names.zones.count + 1 == PZ_MAX_ZONES)
        return NULL;
    const struct string *name = add_string(site->name);
    const struct string *file = add_string(pz_text_cut(pz_text_of(site->file), PZ_MAX_NAME_BYTES));
    struct zone *zone = name && file ? malloc(sizeof *zone) : NULL;
    if (!zone)
        return NULL;
    *zone = (struct zone){
        .hash = hash_of(site->name, site->line),
        .id = (uint32_t)names.zones.count + 1,
        .line = site->line,
        .flags = site->flags,
        .name = name,
        .file = file,
    };
    if (!keep(&names.zone_set, &names.zones, zone))
        return NULL;
    define_zone(zone);
    return zone;
}

void pz_private_too_many_names(struct pz_text name)
{
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING) || !pz_first_time_past(PZ_LIMIT_NAMES))
        return;
    pz_lock();
    pz_warn("too many different names, at '%.*s': new zones are recorded as '(other zones)', and "
            "new tag keys not at all. Keep the name fixed and put what varies in a tag: "
            "zone(\"request\", id=i)",
            (int)pz_text_cut(name, QUOTED_NAME_BYTES).size, name.bytes);
    pz_unlock();
}

static void warn_if_too_long(struct pz_text name)
{
    if (name.size > PZ_MAX_NAME_BYTES && pz_file_is_open())
        pz_warn("names longer than %d bytes are cut short", PZ_MAX_NAME_BYTES);
}

uint32_t pz_private_string(struct pz_text text)
{
    struct pz_text kept = pz_text_cut(text, PZ_MAX_NAME_BYTES);
    const struct string *string = find_string(kept);
    if (!string) {
        struct pz_overhead overhead = pz_lock_as_overhead();
        warn_if_too_long(text);
        string = add_string(kept);
        pz_unlock_as_overhead(overhead);
    }
    if (!string)
        pz_private_too_many_names(text);
    return string ? string->id : 0;
}

uint32_t pz_private_zone(struct pz_text name, const char *file, uint32_t line, uint32_t flags)
{
    struct site site = {pz_text_cut(name, PZ_MAX_NAME_BYTES), file, line, flags};
    const struct zone *zone = find_zone(&site);
    if (pz_unlikely(!zone && !pz_load(&names.zones_are_full))) {
        struct pz_overhead overhead = pz_lock_as_overhead();
        warn_if_too_long(name);
        zone = add_zone(&site);
        pz_store(&names.zones_are_full, names.zones.count + 1 == PZ_MAX_ZONES);
        pz_unlock_as_overhead(overhead);
    }
    if (!zone)
        pz_private_too_many_names(name);
    return zone ? zone->id : PZ_OVERFLOW_ZONE;
}

struct pz_text pz_private_string_text(uint32_t id)
{
    const struct string *string = NULL;
    pz_lock();
    if (id && id <= names.strings.count)
        string = pz_vector_at(&names.strings, struct string *, id - 1);
    pz_unlock();
    return string ? (struct pz_text){string->bytes, string->size} : pz_text_of("");
}

bool pz_string_is(uint32_t id, const char *text)
{
    const struct string *string = find_string(pz_text_of(text));
    return string && string->id == id;
}

const char *pz_zone_name(uint32_t zone)
{
    if (zone == PZ_OVERFLOW_ZONE || zone > names.zones.count)
        return PZ_OVERFLOW_ZONE_NAME;
    return pz_vector_at(&names.zones, struct zone *, zone - 1)->name->bytes;
}

bool pz_private_omit(uint32_t zone)
{
    struct pz_overhead overhead = pz_lock_as_overhead();
    bool omitted = false;
    if (zone != PZ_OVERFLOW_ZONE && !pz_space_has_aggregated())
        omitted = pz_define(PZ_DEFINE_OMITTED, zone, NULL, pz_text_of(""));
    if (omitted)
        pz_store(&pz_zone_left_out[zone], true);
    pz_unlock_as_overhead(overhead);
    return omitted;
}

void pz_define_all_names(const char *patterns)
{
    names.only = patterns;
    pz_store(&pz_zone_left_out[PZ_OVERFLOW_ZONE], !is_chosen(PZ_OVERFLOW_ZONE_NAME, 0));
    for (size_t at = 0; at < names.strings.count; at++)
        define_string(pz_vector_at(&names.strings, struct string *, at));
    for (size_t at = 0; at < names.zones.count; at++)
        define_zone(pz_vector_at(&names.zones, struct zone *, at));
}
