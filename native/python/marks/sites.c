/* Caches zones by their name and by the bytecode instruction that called pz.zone(). */

#include "python/marks/sites.h"

#include "python/marks/zone.h"

/* One line that makes names without end must leave room for the rest of the program's. */
enum { MAX_NAMES_PER_SITE = PZ_MAX_ZONES / 4 };

enum { MAX_CACHED = 2 * PZ_MAX_ZONES };

/* An instruction that calls pz.zone(). */
struct call_site {
    uint64_t hash;
    const void *instruction;
    PyObject *code; /* a reference, so that no other code comes to have this address */
    PyObject *file;
    int line;
    size_t name_count; /* how many zones it has made */
};

/* The zone for one name at one call site. */
struct cached_zone {
    uint64_t hash;
    const void *instruction;
    PyObject *name; /* borrowed from the zone */
    pz_zone_object *zone;
};

/* Both sets only grow, and any thread may search them. */
static struct {
    struct pz_set call_sites;
    struct pz_set zones;
    size_t zones_offered; /* how many have been made for that set, whether or not it had room */
} cache;

static bool site_matches(const void *item, const void *instruction)
{
    return ((const struct call_site *)item)->instruction == instruction;
}

PZ_INLINE bool zone_matches(const void *item, const void *wanted)
{
    const struct cached_zone *a = item, *b = wanted;
    return a->instruction == b->instruction && pz_same_string(a->name, b->name);
}

static struct call_site *find_site(const void *instruction)
{
    return pz_set_find(&cache.call_sites, pz_hash_address(instruction), site_matches, instruction);
}

/* Returns the site of the running instruction, and caches it if it is new. If it cannot be cached,
 * the result is `uncached`, which then holds new references. */
static struct call_site *find_or_add_site(const void *instruction, struct call_site *uncached)
{
    struct call_site *site = find_site(instruction);
    if (site)
        return site;
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    *uncached = (struct call_site){
        .hash = pz_hash_address(instruction),
        .instruction = instruction,
        .code = (PyObject *)code,
        .file = code ? pz_code_file(code) : PyUnicode_New(0, 0),
        .line = frame ? PyFrame_GetLineNumber(frame) : 0,
    };
    site = pz_cache_add_copy(&cache.call_sites, uncached, sizeof *uncached, MAX_CACHED);
    return site ? site : uncached;
}

/* Keeps the zone for good, if there is room. */
static void cache_zone(const struct cached_zone *entry)
{
    if (__atomic_fetch_add(&cache.zones_offered, 1, __ATOMIC_RELAXED) >= MAX_CACHED)
        return;
    Py_INCREF(entry->zone);
    pz_make_immortal((PyObject *)entry->zone);
    pz_cache_add_copy(&cache.zones, entry, sizeof *entry, MAX_CACHED);
}

/* Makes the zone that `wanted` lacks, and caches it if there is room. Returns a new reference. */
static PZ_NOINLINE pz_zone_object *add_zone(struct cached_zone wanted)
{
    struct call_site *site = find_site(wanted.instruction);
    if (site && pz_load(&site->name_count) >= MAX_NAMES_PER_SITE)
        return pz_zone_new(wanted.name, site->file, site->line, true);

    struct pz_overhead overhead = pz_private_overhead_begin();
    struct call_site uncached;
    site = find_or_add_site(wanted.instruction, &uncached);
    __atomic_fetch_add(&site->name_count, 1, __ATOMIC_RELAXED);
    wanted.zone = pz_zone_new(wanted.name, site->file, site->line, false);
    if (site == &uncached) {
        Py_XDECREF(uncached.code);
        Py_DECREF(uncached.file);
    } else if (wanted.zone) {
        cache_zone(&wanted);
    }
    pz_private_overhead_end(overhead);
    return wanted.zone;
}

/* Returns the zone with the tags, if there are any. It takes over the reference to `zone`, which
 * may be NULL after an error. */
PZ_INLINE PyObject *with_tags(pz_zone_object *zone, PyObject *const *values, PyObject *keys)
{
    if (!zone || !keys)
        return (PyObject *)zone;
    PyObject *tagged = pz_zone_tagged(zone, values, keys);
    Py_DECREF(zone);
    return tagged;
}

/* The full search of the cache, for a name that is an exact str and is not empty. */
static PZ_NOINLINE PyObject *find_or_add_zone(PyObject *name, PyObject *const *values,
                                              PyObject *keys)
{
    const void *instruction = pz_instruction(pz_thread_state());
    struct cached_zone wanted = {
        .hash = pz_hash(name) ^ pz_hash_address(instruction),
        .instruction = instruction,
        .name = name,
    };
    const struct cached_zone *found = pz_set_find(&cache.zones, wanted.hash, zone_matches, &wanted);
    if (pz_likely(found))
        return keys ? pz_zone_tagged(found->zone, values, keys) : Py_NewRef(found->zone);
    return with_tags(add_zone(wanted), values, keys);
}

/* Handles a function to decorate, a name that is a subclass of str, and every mistake. */
static PZ_NOINLINE PyObject *zone_from_unusual_arguments(PyObject *const *args, Py_ssize_t count,
                                                         PyObject *keys)
{
    if (count != 1)
        return PyErr_Format(PyExc_TypeError,
                            "zone() takes one name, by position, and then tags as keywords: "
                            "zone(\"parse\", size=3). As a decorator it needs no brackets");
    PyObject *given = args[0];
    if (!PyUnicode_Check(given) && (PyCallable_Check(given) || Py_TYPE(given)->tp_descr_get))
        return pz_decorate(given, Py_None, args + 1, keys);
    PyObject *name = pz_checked_name(given, "a zone's name");
    if (!name)
        return NULL;
    PyObject *zone = find_or_add_zone(name, args + 1, keys);
    Py_DECREF(name);
    return zone;
}

PyObject *pz_py_zone(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                     PyObject *keys)
{
    if (pz_unlikely(count != 1 || !PyUnicode_CheckExact(args[0])))
        return zone_from_unusual_arguments(args, count, keys);
    /* The fast path looks at one slot of the cache. If that holds this very str object, as it does
     * for a literal, then the name has already been checked and hashed. */
    const void *instruction = pz_instruction(pz_thread_state());
    uint64_t name_hash = (uint64_t)pz_stored_hash(args[0]);
    const struct cached_zone *first =
        pz_set_first(&cache.zones, name_hash ^ pz_hash_address(instruction));
    if (pz_likely(first && first->instruction == instruction && first->name == args[0]))
        return pz_unlikely(keys) ? pz_zone_tagged(first->zone, args + 1, keys)
                                 : Py_NewRef(first->zone);
    return PyUnicode_GET_LENGTH(args[0]) ? find_or_add_zone(args[0], args + 1, keys)
                                         : zone_from_unusual_arguments(args, 1, keys);
}

PyObject *pz_py_zone_at(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                        PyObject *keys)
{
    if (count != 3 || !PyUnicode_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "zone_at() takes a name, a file and a line");
    PyObject *file = args[1];
    int line = (int)PyLong_AsLong(args[2]);
    if (PyErr_Occurred())
        return NULL;
    PyObject *name = pz_checked_name(args[0], "a zone's name");
    if (!name)
        return NULL;
    pz_zone_object *zone = pz_zone_new(name, file, line, false);
    Py_DECREF(name);
    return with_tags(zone, args + 3, keys);
}
