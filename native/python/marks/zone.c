/* The Zone type: how a `with` enters and leaves one, and how one is made, pickled and freed. */

#include "python/marks/zone.h"

#include "allocations/own.h"
#include "python/marks/suspensions.h"
#include "python/marks/tasks.h"

/* A zone is called as __enter__, as a decorator and as __exit__. The number of arguments says which
 * is meant. */
enum { ENTER_ARGUMENTS = 0, DECORATOR_ARGUMENTS = 1, EXIT_ARGUMENTS = 3 };

/* Only the GIL keeps two threads from taking the one spare zone. */
#ifdef Py_GIL_DISABLED
enum { CAN_REUSE = false };
#else
enum { CAN_REUSE = true };
#endif

/* What all zones share. */
static struct {
    /* Lets a `with` skip the recorder while nothing is being recorded. */
    struct pz_idling idling;
    /* A zone with tags lasts for one `with`, so the memory of the last is kept for the next. */
    pz_zone_object *spare;
} all_zones;

/* The recorder's generation is odd during a recording. */
PZ_INLINE bool is_recording(void) { return pz_load(all_zones.idling.generation) & 1; }

/* ---- Exceptions ---- */

/* This goes by the exceptions' names, so as to import none of their libraries. */
bool pz_is_cancellation(PyTypeObject *type)
{
    if (PyType_IsSubtype(type, (PyTypeObject *)PyExc_Exception))
        return false;
    for (; type; type = type->tp_base)
        if ((PyObject *)type == PyExc_GeneratorExit ||
            strncmp(type->tp_name, "Cancelled", strlen("Cancelled")) == 0 ||
            strcmp(type->tp_name, "GreenletExit") == 0)
            return true;
    return false;
}

void pz_zone_fail(const pz_zone_object *zone, uint64_t key, PyObject *type)
{
    pz_ensure_context_synced(pz_thread_state());
    if (!type || !PyType_Check(type))
        pz_private_fail(zone->id, key, PZ_ERROR, NULL);
    else if (pz_is_cancellation((PyTypeObject *)type))
        pz_private_fail(zone->id, key, PZ_CANCELLED, NULL);
    else
        pz_private_fail(zone->id, key, PZ_ERROR, ((PyTypeObject *)type)->tp_name);
}

/* Ends a call as __exit__ does: `exception_type` is None if there is no exception. */
PZ_INLINE void end_or_fail(const pz_zone_object *zone, uint64_t key, PyObject *exception_type,
                           PyThreadState *state)
{
    if (pz_likely(exception_type == Py_None))
        pz_sync_and_end(zone->id, key, state);
    else
        pz_zone_fail(zone, key, exception_type);
}

/* ---- Decorating ---- */

static const char LOADER_KEY[] = "perfzone.load_decorators";

/* Returns a vectorcall's keywords as a dict. `keys` is NULL if there are none. */
static PyObject *keywords_as_dict(PyObject *const *values, PyObject *keys)
{
    PyObject *dict = PyDict_New();
    if (!dict || !keys)
        return dict;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(keys); at++) {
        if (PyDict_SetItem(dict, PyTuple_GET_ITEM(keys, at), values[at]) < 0) {
            Py_DECREF(dict);
            return NULL;
        }
    }
    return dict;
}

PyObject *pz_py_set_decorator_loader(PyObject *Py_UNUSED(module), PyObject *loader)
{
    return pz_keep_in_interpreter(LOADER_KEY, loader) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *decorators(void)
{
    PyObject *loader = pz_kept_in_interpreter(LOADER_KEY);
    if (!loader)
        return PyErr_Format(PyExc_ImportError, "perfzone has not finished loading");
    return PyObject_CallNoArgs(loader);
}

PyObject *pz_decorate(PyObject *target, PyObject *zone, PyObject *const *values, PyObject *keys)
{
    PyObject *tags = keywords_as_dict(values, keys);
    PyObject *module = tags ? decorators() : NULL;
    PyObject *result =
        module ? PyObject_CallMethod(module, "decorate", "OOO", target, zone, tags) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(tags);
    return result;
}

/* ---- The `with` statement ---- */

/* Makes the next probe sync, if a coroutine is running outside a task's step. It may be driven by
 * hand, with no change of context version to show a switch. */
static void force_sync_in_coroutine(PyThreadState *state)
{
    if (!pz_is_in_task_step() && pz_frame_is_async(pz_frame(state)))
        pz_private_set_context(PZ_NO_CONTEXT_VERSION);
}

/* Begins a block in a generator or coroutine, and tells the recorder if it may be suspended unseen.
 */
static PZ_NOINLINE void begin_resumable(const pz_zone_object *zone, uint64_t key,
                                        PyThreadState *state)
{
    enum pz_watching watching = is_recording() ? pz_watching_of_block(pz_frame(state)) : PZ_WATCHED;
    force_sync_in_coroutine(state);
    pz_zone_begin(zone, key, state);
    if (watching != PZ_WATCHED)
        pz_private_unwatch(key, watching == PZ_MAY_YIELD_UNSEEN);
}

/* Handles every way of calling a zone. */
static PZ_NOINLINE PyObject *call_slow_path(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                            PyObject *keys)
{
    pz_zone_object *zone = (pz_zone_object *)self;
    PyThreadState *state = pz_thread_state();
    if (pz_unlikely(keys && PyTuple_GET_SIZE(keys)))
        count = -1; /* No use of a zone takes keywords, so this leads to the error below. */
    uint64_t key = pz_frame_key(state);
    if (pz_unlikely(key & PZ_KEY_RESUMABLE) && count == EXIT_ARGUMENTS)
        force_sync_in_coroutine(state);
    if (count == ENTER_ARGUMENTS && pz_unlikely(key & PZ_KEY_RESUMABLE))
        begin_resumable(zone, key, state);
    else if (count == ENTER_ARGUMENTS)
        pz_zone_begin(zone, key, state);
    else if (count == EXIT_ARGUMENTS)
        end_or_fail(zone, key, args[0], state);
    else if (count == DECORATOR_ARGUMENTS)
        return pz_decorate(args[0], self, NULL, NULL);
    else
        return PyErr_Format(PyExc_TypeError, "use a zone in a `with`, or to decorate one function");
    Py_RETURN_NONE;
}

/* This is apart so that the fast path keeps nothing across its call of the recorder but the zone.
 */
static PZ_NOINLINE PyObject *record_tags(const pz_zone_object *zone)
{
    pz_zone_record_tags(zone);
    Py_RETURN_NONE;
}

/* The two fast paths handle a block in an ordinary function, with no exception and no switch of
 * execution context. They leave all else to the slow path, and test for it in a single condition so
 * that the usual case runs straight through. */

static PZ_NOINLINE PyObject *enter_fast_path(PyObject *self)
{
    const pz_zone_object *zone = (pz_zone_object *)self;
    const PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!frame || pz_frame_is_resumable(frame) ||
                    !pz_private_begin(zone->id, (uintptr_t)frame, pz_context_version(state))))
        return call_slow_path(self, NULL, ENTER_ARGUMENTS, NULL);
    if (pz_unlikely(zone->ob_base.ob_size))
        return record_tags(zone);
    Py_RETURN_NONE;
}

static PZ_NOINLINE PyObject *exit_fast_path(PyObject *self)
{
    const pz_zone_object *zone = (pz_zone_object *)self;
    const PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!frame || pz_frame_is_resumable(frame) ||
                    !pz_private_end(zone->id, (uintptr_t)frame, pz_context_version(state)))) {
        /* Of the three arguments of __exit__, only the first is read. */
        static PyObject *const no_exception[] = {Py_None};
        return call_slow_path(self, no_exception, EXIT_ARGUMENTS, NULL);
    }
    Py_RETURN_NONE;
}

PZ_INLINE PyObject *enter_block(PyObject *self)
{
    /* With no recording, a begin would only set this flag. */
    if (pz_unlikely(!is_recording()) &&
        pz_load(&all_zones.idling.begun_unseen[((pz_zone_object *)self)->id]))
        Py_RETURN_NONE;
    return enter_fast_path(self);
}

PZ_INLINE PyObject *exit_block(PyObject *self, PyObject *const *args)
{
    if (pz_unlikely(!is_recording()))
        Py_RETURN_NONE;
    if (pz_likely(args[0] == Py_None))
        return exit_fast_path(self);
    return call_slow_path(self, args, EXIT_ARGUMENTS, NULL);
}

/* A zone's vectorcall. Up to Python 3.13 a `with` calls this too (see special_method). */
static PyObject *call_zone(PyObject *self, PyObject *const *args, size_t flagged_count,
                           PyObject *keys)
{
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (pz_likely(!keys && count == EXIT_ARGUMENTS))
        return exit_block(self, args);
    if (pz_likely(!keys && count == ENTER_ARGUMENTS))
        return enter_block(self);
    return call_slow_path(self, args, count, keys);
}

/* ---- __enter__ and __exit__ ---- */

/* Code that calls the two methods itself, as ExitStack does, gets these ordinary ones. It may call
 * them from different frames, or threads, so their key is not a frame's. */

static PyObject *enter_method(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_zone_begin((pz_zone_object *)self, PZ_NO_FRAME_KEY, pz_thread_state());
    Py_RETURN_NONE;
}

static PyObject *exit_method(PyObject *self, PyObject *args)
{
    PyObject *type, *value, *traceback;
    if (!PyArg_UnpackTuple(args, "__exit__", EXIT_ARGUMENTS, EXIT_ARGUMENTS, &type, &value,
                           &traceback))
        return NULL;
    end_or_fail((pz_zone_object *)self, PZ_NO_FRAME_KEY, type, pz_thread_state());
    Py_RETURN_NONE;
}

/* A descriptor that takes the place of each of those methods in the type. It gives the method to
 * all code but a `with`, which it leads to enter_block() and exit_block() by the quickest way:
 *
 * - Up to Python 3.13 the statement binds both methods, which would be most of its cost. So the
 *   descriptor gives the zone itself in place of a bound method.
 * - From 3.14 it binds nothing if the descriptor's type has Py_TPFLAGS_METHOD_DESCRIPTOR, and calls
 *   the descriptor with the zone as the first argument. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *method;
} special_method;

enum { WITH_BINDS_METHODS = PY_VERSION_HEX < 0x030e0000 };

PZ_INLINE bool is_call_on_zone(PyObject *const *args, size_t flagged_count, PyObject *keys,
                               Py_ssize_t further_count)
{
    return pz_likely(!keys && PyVectorcall_NARGS(flagged_count) == 1 + further_count &&
                     Py_IS_TYPE(args[0], &pz_zone_type));
}

/* These two are the descriptors' vectorcalls. They leave it to the method to report a mistake. */

static PyObject *call_enter(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    if (is_call_on_zone(args, count, keys, ENTER_ARGUMENTS))
        return enter_block(args[0]);
    return PyObject_Vectorcall(((special_method *)self)->method, args, count, keys);
}

static PyObject *call_exit(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    if (is_call_on_zone(args, count, keys, EXIT_ARGUMENTS))
        return exit_block(args[0], args + 1);
    return PyObject_Vectorcall(((special_method *)self)->method, args, count, keys);
}

static PyObject *get_special(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    PyObject *method = ((special_method *)self)->method;
    if (!instance)
        return Py_NewRef(method);
    return WITH_BINDS_METHODS ? Py_NewRef(instance) : PyMethod_New(method, instance);
}

/* Having this keeps the interpreter from specialising `type(zone).__enter__` so that it gives the
 * descriptor, as it does for other method descriptors. */
static int refuse_assignment(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(instance),
                             PyObject *Py_UNUSED(value))
{
    PyErr_SetString(PyExc_AttributeError, "the methods of a zone are read-only");
    return -1;
}

/* The descriptor's __get__ as Python code sees it, which never gives the zone itself. */
static PyObject *get_method(PyObject *self, PyObject *args)
{
    PyObject *instance, *owner;
    if (!PyArg_UnpackTuple(args, "__get__", 1, 2, &instance, &owner))
        return NULL;
    PyObject *method = ((special_method *)self)->method;
    return instance == Py_None ? Py_NewRef(method) : PyMethod_New(method, instance);
}

static PyMethodDef special_method_methods[] = {
    {"__get__", get_method, METH_VARARGS | METH_COEXIST, NULL},
    {0},
};

static PyTypeObject special_method_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.SpecialMethod",
    .tp_basicsize = sizeof(special_method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION |
                Py_TPFLAGS_HAVE_VECTORCALL |
                (WITH_BINDS_METHODS ? 0 : Py_TPFLAGS_METHOD_DESCRIPTOR),
    .tp_vectorcall_offset = offsetof(special_method, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = get_special,
    .tp_descr_set = refuse_assignment,
    .tp_methods = special_method_methods,
};

/* Makes `zone.__enter__` and `zone.__exit__` ordinary bound methods. Were this the generic
 * function, the interpreter would take the short cuts of a `with`, which looks in the type and not
 * here. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found != self)
        return found;
    Py_DECREF(found);
    PyObject *method = PyObject_GetAttr((PyObject *)Py_TYPE(self), name);
    if (!method)
        return NULL;
    PyObject *bound = PyMethod_New(method, self);
    Py_DECREF(method);
    return bound;
}

/* ---- The rest of the type ---- */

/* Starts the trial of a zone of --auto. If memory has run out, the zone is simply kept. */
static PyObject *put_on_trial(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_zone_object *zone = (pz_zone_object *)self;
    if (!zone->trial)
        zone->trial = calloc(1, sizeof *zone->trial);
    Py_RETURN_NONE;
}

/* Ends the trial of a zone that has turned out not to be the program's own. */
static PyObject *drop_as_runner(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const pz_zone_object *zone = (pz_zone_object *)self;
    if (zone->trial)
        pz_store(&zone->trial->dropped, pz_private_omit(zone->id));
    Py_RETURN_NONE;
}

static PyObject *tags_as_dict(pz_zone_object *zone)
{
    PyObject *tags = PyDict_New();
    for (Py_ssize_t at = 0; tags && at < Py_SIZE(zone); at++) {
        PyObject *value = pz_value_to_object(&zone->tags[at].value);
        if (!value || PyDict_SetItem(tags, PyTuple_GET_ITEM(zone->tag_keys, at), value) < 0)
            Py_CLEAR(tags);
        Py_XDECREF(value);
    }
    return tags;
}

/* A zone can be pickled, since cloudpickle sends a decorated function to another process with its
 * zone. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_zone_object *zone = (pz_zone_object *)self;
    PyObject *tags = tags_as_dict(zone);
    PyObject *module = tags ? decorators() : NULL;
    PyObject *rebuild = module ? PyObject_GetAttrString(module, "rebuild_zone") : NULL;
    PyObject *result = rebuild ? Py_BuildValue("O(OO)", rebuild, zone->definition, tags) : NULL;
    Py_XDECREF(rebuild);
    Py_XDECREF(module);
    Py_XDECREF(tags);
    return result;
}

static PyObject *repr(PyObject *self)
{
    PyObject *definition = ((pz_zone_object *)self)->definition;
    PyObject *name = PyTuple_GET_ITEM(definition, 0);
    PyObject *file = PyTuple_GET_ITEM(definition, 1);
    PyObject *line = PyTuple_GET_ITEM(definition, 2);
    return PyUnicode_FromFormat("<zone %R at %S:%S>", name, file, line);
}

static void dealloc(PyObject *self)
{
    pz_zone_object *zone = (pz_zone_object *)self;
    for (Py_ssize_t at = 0; at < Py_SIZE(self); at++)
        Py_XDECREF(zone->tags[at].text_owner);
    if (zone->trial)
        free(zone->trial);
    Py_XDECREF(zone->tag_keys);
    Py_DECREF(zone->definition);
    if (CAN_REUSE && !all_zones.spare && Py_SIZE(self))
        all_zones.spare = zone;
    else
        PyObject_Free(self);
}

static PyMethodDef methods[] = {
    {"__enter__", enter_method, METH_NOARGS, NULL},
    {"__exit__", exit_method, METH_VARARGS, NULL},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"_put_on_trial", put_on_trial, METH_NOARGS, NULL},
    {"_drop_as_runner", drop_as_runner, METH_NOARGS, NULL},
    {0},
};

PyTypeObject pz_zone_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Zone",
    .tp_doc = "A named part of the program. Use it in a `with`, or as a decorator.",
    .tp_basicsize = sizeof(pz_zone_object),
    .tp_itemsize = sizeof(struct pz_held_value),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(pz_zone_object, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = dealloc,
    .tp_getattro = get_attribute,
    .tp_repr = repr,
    .tp_methods = methods,
};

/* Replaces the type's method of that name with a descriptor. Returns false with an exception. */
static bool install_special_method(const char *name, vectorcallfunc vectorcall)
{
    PyObject *method = PyObject_GetAttrString((PyObject *)&pz_zone_type, name);
    if (!method)
        return false;
    special_method *descriptor = PyObject_New(special_method, &special_method_type);
    if (!descriptor)
        return false;
    descriptor->vectorcall = vectorcall;
    descriptor->method = method;
    pz_make_immortal((PyObject *)descriptor);
    int status = PyDict_SetItemString(pz_zone_type.tp_dict, name, (PyObject *)descriptor);
    Py_DECREF(descriptor);
    PyType_Modified(&pz_zone_type);
    return status == 0;
}

bool pz_zone_type_ready(void)
{
    all_zones.idling = pz_private_idling();
    if (PyType_Ready(&special_method_type) < 0 || PyType_Ready(&pz_zone_type) < 0)
        return false;
    if (!install_special_method("__enter__", call_enter))
        return false;
    return install_special_method("__exit__", call_exit);
}

/* ---- Making zones ---- */

/* Returns a zone that has room for `tag_count` tags, and none yet. */
PZ_INLINE pz_zone_object *allocate(uint32_t id, PyObject *definition, Py_ssize_t tag_count)
{
    pz_zone_object *zone;
    if (CAN_REUSE && tag_count && all_zones.spare && Py_SIZE(all_zones.spare) >= tag_count) {
        zone = all_zones.spare;
        all_zones.spare = NULL;
        Py_SET_REFCNT(zone, 1);
    } else {
        PZ_OWN_ALLOCATIONS;
        zone = PyObject_NewVar(pz_zone_object, &pz_zone_type, tag_count);
    }
    if (zone) {
        Py_SET_SIZE(zone, 0);
        zone->vectorcall = call_zone;
        zone->id = id;
        zone->definition = Py_NewRef(definition);
        zone->tag_keys = NULL;
        zone->trial = NULL;
    }
    return zone;
}

pz_zone_object *pz_zone_new(PyObject *name, PyObject *file, int line, bool overflows)
{
    struct pz_text name_text, file_text;
    PyObject *name_owner = pz_encode(name, &name_text);
    PyObject *file_owner = name_owner ? pz_encode(file, &file_text) : NULL;
    PyObject *definition = file_owner ? Py_BuildValue("OOi", name, file, line) : NULL;
    pz_zone_object *zone = NULL;
    if (definition) {
        uint32_t id = PZ_OVERFLOW_ZONE;
        if (overflows)
            pz_private_too_many_names(name_text);
        else
            id = pz_private_zone(name_text, file_text.bytes, (uint32_t)pz_max(line, 0), 0);
        zone = allocate(id, definition, 0);
    }
    Py_XDECREF(definition);
    Py_XDECREF(file_owner);
    Py_XDECREF(name_owner);
    return zone;
}

PyObject *pz_zone_tagged(pz_zone_object *zone, PyObject *const *values, PyObject *keys)
{
    pz_zone_object *tagged = allocate(zone->id, zone->definition, PyTuple_GET_SIZE(keys));
    if (!tagged)
        return NULL;
    tagged->tag_keys = Py_NewRef(keys);
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(keys); at++) {
        PyObject *key = PyTuple_GET_ITEM(keys, at);
        bool is_held = pz_hold_small_int(&tagged->tags[at], key, values[at]);
        if (!is_held)
            is_held = pz_hold_value(&tagged->tags[at], key, values[at], "tag");
        if (!is_held) {
            Py_DECREF(tagged);
            return NULL;
        }
        Py_SET_SIZE(tagged, at + 1);
    }
    return (PyObject *)tagged;
}
