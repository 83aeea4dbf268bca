#include "python/marks/sites.h"

#include "python/marks/zone.h"

/* One line that makes names without end must leave room for the rest of the program's. */
enum { MAX_NAMES_AT_A_PLACE = PZ_MAX_ZONES / 4, MAX_CACHED = 2 * PZ_MAX_ZONES };

struct place {
    uint64_t hash;
    const void *instruction;
    PyObject *code; /* kept, so that no other code comes to have this address */
    PyObject *file;
    int line;
    size_t names;
};

struct site {
    uint64_t hash;
    const void *instruction;
    PyObject *name;
    pz_zone_object *zone;
};

static struct pz_set places, sites;

static bool place_matches(const void *item, const void *wanted)
{
    return ((const struct place *)item)->instruction == wanted;
}

PZ_INLINE bool site_matches(const void *item, const void *wanted)
{
    const struct site *a = item, *b = wanted;
    return a->instruction == b->instruction && pz_same_string(a->name, b->name);
}

/* Fills `scratch` with new references if the place is not cached and cannot be. */
static struct place *find_place(const void *instruction, struct place *scratch)
{
    struct place *place =
        pz_set_find(&places, pz_hash_address(instruction), place_matches, instruction);
    if (place)
        return place;
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    *scratch = (struct place){pz_hash_address(instruction),
                              instruction,
                              (PyObject *)code,
                              code ? Py_NewRef(code->co_filename) : PyUnicode_New(0, 0),
                              frame ? PyFrame_GetLineNumber(frame) : 0,
                              0};
    if ((place = malloc(sizeof *place)))
        *place = *scratch;
    if (place && pz_cache_add(&places, place, MAX_CACHED))
        return place;
    free(place);
    return scratch;
}

static PZ_NOINLINE pz_zone_object *add_site(struct site wanted)
{
    struct place scratch;
    struct place *place = pz_set_find(&places, pz_hash_address(wanted.instruction), place_matches,
                                      wanted.instruction);
    if (place && pz_load(&place->names) >= MAX_NAMES_AT_A_PLACE)
        return pz_zone_new(wanted.name, place->file, place->line, true);

    struct pz_overhead overhead = pz_private_overhead_begin();
    place = find_place(wanted.instruction, &scratch);
    __atomic_fetch_add(&place->names, 1, __ATOMIC_RELAXED);
    wanted.zone = pz_zone_new(wanted.name, place->file, place->line, false);
    struct site *site = wanted.zone && place != &scratch ? malloc(sizeof *site) : NULL;
    if (site)
        *site = wanted;
    if (site && pz_cache_add(&sites, site, MAX_CACHED))
        Py_INCREF(wanted.zone); /* which keeps the name */
    else
        free(site);
    if (place == &scratch) {
        Py_XDECREF(scratch.code);
        Py_DECREF(scratch.file);
    }
    pz_private_overhead_end(overhead);
    return wanted.zone;
}

PZ_INLINE PyObject *with_tags(pz_zone_object *zone, PyObject *const *values, PyObject *keys)
{
    if (!zone || !keys)
        return (PyObject *)zone;
    PyObject *tagged = pz_zone_tagged(zone, values, keys);
    Py_DECREF(zone);
    return tagged;
}

static PZ_NOINLINE PyObject *zone_here(PyObject *name, PyObject *const *values, PyObject *keys)
{
    const void *instruction = pz_instruction(pz_thread_state());
    struct site wanted = {pz_hash(name) ^ pz_hash_address(instruction), instruction, name, NULL};
    const struct site *site = pz_set_find(&sites, wanted.hash, site_matches, &wanted);
    if (pz_likely(site))
        return keys ? pz_zone_tagged(site->zone, values, keys) : Py_NewRef(site->zone);
    return with_tags(add_site(wanted), values, keys);
}

static PZ_NOINLINE PyObject *zone_of_other(PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
    if (count != 1)
        return PyErr_Format(PyExc_TypeError,
                            "zone() takes one name, by position, and then tags as keywords: "
                            "zone(\"parse\", size=3). As a decorator it needs no brackets");
    if (!PyUnicode_Check(args[0]) && (PyCallable_Check(args[0]) || Py_TYPE(args[0])->tp_descr_get))
        return pz_decorate(args[0], Py_None, args + 1, keys);
    PyObject *name = pz_checked_name(args[0], "a zone's name");
    PyObject *zone = name ? zone_here(name, args + 1, keys) : NULL;
    Py_XDECREF(name);
    return zone;
}

PyObject *pz_py_zone(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                     PyObject *keys)
{
    if (pz_unlikely(count != 1 || !PyUnicode_CheckExact(args[0])))
        return zone_of_other(args, count, keys);
    /* A name that is the very object of a known site has been checked and hashed. */
    const void *instruction = pz_instruction(pz_thread_state());
    uint64_t hash = (uint64_t)pz_load(&((PyASCIIObject *)args[0])->hash);
    const struct site *site = pz_set_first(&sites, hash ^ pz_hash_address(instruction));
    if (pz_likely(site && site->instruction == instruction && site->name == args[0]))
        return keys ? pz_zone_tagged(site->zone, args + 1, keys) : Py_NewRef(site->zone);
    return PyUnicode_GET_LENGTH(args[0]) ? zone_here(args[0], args + 1, keys)
                                         : zone_of_other(args, 1, keys);
}

PyObject *pz_py_zone_at(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                        PyObject *keys)
{
    if (count != 3 || !PyUnicode_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "zone_at() takes a name, a file and a line");
    int line = (int)PyLong_AsLong(args[2]);
    PyObject *name = PyErr_Occurred() ? NULL : pz_checked_name(args[0], "a zone's name");
    pz_zone_object *zone = name ? pz_zone_new(name, args[1], line, false) : NULL;
    Py_XDECREF(name);
    return with_tags(zone, args + 3, keys);
}
