#include "python/marks/zone.h"

#include "python/marks/suspensions.h"
#include "python/marks/tasks.h"

static struct pz_idling idling;

/* asyncio's, and those of Trio and greenlet, without importing any of them. */
static bool is_cancellation(PyTypeObject *type)
{
    if (PyType_IsSubtype(type, (PyTypeObject *)PyExc_Exception))
        return false;
    for (; type; type = type->tp_base)
        if ((PyObject *)type == PyExc_GeneratorExit || !strncmp(type->tp_name, "Cancelled", 9) ||
            !strcmp(type->tp_name, "greenlet.GreenletExit"))
            return true;
    return false;
}

void pz_zone_fail(const pz_zone_object *zone, uint64_t key, PyObject *type)
{
    pz_ensure_settled(pz_thread_state());
    if (!type || !PyType_Check(type))
        pz_private_fail(zone->id, key, PZ_ERROR, NULL);
    else if (is_cancellation((PyTypeObject *)type))
        pz_private_fail(zone->id, key, PZ_CANCELLED, NULL);
    else
        pz_private_fail(zone->id, key, PZ_ERROR, ((PyTypeObject *)type)->tp_name);
}

PZ_INLINE void leave(const pz_zone_object *zone, uint64_t key, PyObject *exception_type,
                     PyThreadState *state)
{
    if (pz_likely(exception_type == Py_None))
        pz_end_settled(zone->id, key, state);
    else
        pz_zone_fail(zone, key, exception_type);
}

PyObject *pz_decorate(PyObject *target, PyObject *zone, PyObject *const *values, PyObject *keys)
{
    PyObject *tags = PyDict_New();
    for (Py_ssize_t at = 0; tags && keys && at < PyTuple_GET_SIZE(keys); at++)
        if (PyDict_SetItem(tags, PyTuple_GET_ITEM(keys, at), values[at]))
            Py_CLEAR(tags);
    PyObject *module = tags ? PyImport_ImportModule("perfzone.instrument.decorate") : NULL;
    PyObject *result =
        module ? PyObject_CallMethod(module, "decorate", "OOO", target, zone, tags) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(tags);
    return result;
}

/* A coroutine can be driven by hand, with no change of context to show it. */
static void settle_coroutine(PyThreadState *state)
{
    if (!pz_is_in_step() && pz_frame_is_async(pz_frame(state)))
        pz_private_set_context(0);
}

static PZ_NOINLINE void begin_resumable(const pz_zone_object *zone, uint64_t key,
                                        PyThreadState *state)
{
    bool unwatched = pz_load(idling.generation) & 1 && pz_block_is_unwatched(state);
    settle_coroutine(state);
    pz_zone_begin(zone, key, state);
    if (unwatched)
        pz_private_unwatch(key);
}

static PZ_NOINLINE PyObject *call_in_full(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                          PyObject *keys)
{
    pz_zone_object *zone = (pz_zone_object *)self;
    PyThreadState *state = pz_thread_state();
    if (pz_unlikely(keys && PyTuple_GET_SIZE(keys)))
        count = -1;
    uint64_t key = pz_frame_key(state);
    if (pz_unlikely(key & PZ_KEY_RESUMABLE) && count == 3)
        settle_coroutine(state);
    if (count == 0 && pz_unlikely(key & PZ_KEY_RESUMABLE))
        begin_resumable(zone, key, state);
    else if (count == 0)
        pz_zone_begin(zone, key, state);
    else if (count == 3)
        leave(zone, key, args[0], state);
    else if (count == 1)
        return pz_decorate(args[0], self, NULL, NULL);
    else
        return PyErr_Format(PyExc_TypeError, "use a zone in a `with`, or to decorate one function");
    Py_RETURN_NONE;
}

/* These two leave all that is unusual to call_in_full. */

static PZ_NOINLINE PyObject *enter(PyObject *self)
{
    const pz_zone_object *zone = (pz_zone_object *)self;
    const PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!frame || pz_frame_is_resumable(frame) ||
                    !pz_private_begin(zone->id, (uintptr_t)frame, pz_context(state))))
        return call_in_full(self, NULL, 0, NULL);
    pz_zone_put_tags(zone);
    Py_RETURN_NONE;
}

static PZ_NOINLINE PyObject *exit_normally(PyObject *self)
{
    const PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(
            !frame || pz_frame_is_resumable(frame) ||
            !pz_private_end(((pz_zone_object *)self)->id, (uintptr_t)frame, pz_context(state)))) {
        static PyObject *const no_exception[] = {Py_None};
        return call_in_full(self, no_exception, 3, NULL);
    }
    Py_RETURN_NONE;
}

/* Binding two methods would be most of the cost of a `with`. So it gets the zone itself for
 * __enter__ and __exit__, and the number of arguments says which is meant. */
static PyObject *call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keys)
{
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    bool is_recording = pz_load(idling.generation) & 1;
    if (pz_likely(!keys && count == 3)) {
        if (!is_recording)
            Py_RETURN_NONE;
        if (pz_likely(args[0] == Py_None))
            return exit_normally(self);
    } else if (pz_likely(!keys && !count)) {
        if (!is_recording && pz_load(&idling.begun_unseen[((pz_zone_object *)self)->id]))
            Py_RETURN_NONE;
        return enter(self);
    }
    return call_in_full(self, args, count, keys);
}

/* Code that calls the two methods itself, as ExitStack does, gets ordinary ones. It may call them
 * from different frames, or threads. */

static PyObject *enter_unbound(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_zone_begin((pz_zone_object *)self, PZ_NO_FRAME_KEY, pz_thread_state());
    Py_RETURN_NONE;
}

static PyObject *exit_unbound(PyObject *self, PyObject *args)
{
    PyObject *type, *value, *traceback;
    if (!PyArg_UnpackTuple(args, "__exit__", 3, 3, &type, &value, &traceback))
        return NULL;
    leave((pz_zone_object *)self, PZ_NO_FRAME_KEY, type, pz_thread_state());
    Py_RETURN_NONE;
}

typedef struct {
    PyObject_HEAD
    PyObject *method;
} self_descriptor;

static PyObject *get_self(PyObject *descriptor, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return Py_NewRef(instance ? instance : ((self_descriptor *)descriptor)->method);
}

static PyTypeObject self_descriptor_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.SelfDescriptor",
    .tp_basicsize = sizeof(self_descriptor),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_descr_get = get_self,
};

/* A `with` looks in the type, and does not come here. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found != self)
        return found;
    Py_SETREF(found, PyObject_GetAttr((PyObject *)Py_TYPE(self), name));
    PyObject *bound = found ? PyMethod_New(found, self) : NULL;
    Py_XDECREF(found);
    return bound;
}

static PyObject *put_on_trial(PyObject *self, PyObject *code)
{
    pz_zone_object *zone = (pz_zone_object *)self;
    if (!zone->trial && (zone->trial = calloc(1, sizeof *zone->trial)))
        zone->trial->code = Py_NewRef(code);
    Py_RETURN_NONE;
}

/* cloudpickle sends a decorated function to another process with its zone. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_zone_object *zone = (pz_zone_object *)self;
    PyObject *tags = PyDict_New();
    for (Py_ssize_t at = 0; tags && at < Py_SIZE(self); at++) {
        PyObject *value = pz_value_to_object(&zone->tags[at].value);
        if (!value || PyDict_SetItem(tags, PyTuple_GET_ITEM(zone->keys, at), value))
            Py_CLEAR(tags);
        Py_XDECREF(value);
    }
    PyObject *module = tags ? PyImport_ImportModule("perfzone.instrument.decorate") : NULL;
    PyObject *rebuild = module ? PyObject_GetAttrString(module, "rebuild_zone") : NULL;
    PyObject *result = rebuild ? Py_BuildValue("O(OO)", rebuild, zone->place, tags) : NULL;
    Py_XDECREF(rebuild);
    Py_XDECREF(module);
    Py_XDECREF(tags);
    return result;
}

static PyObject *repr(PyObject *self)
{
    PyObject *place = ((pz_zone_object *)self)->place;
    return PyUnicode_FromFormat("<zone %R at %S:%S>", PyTuple_GET_ITEM(place, 0),
                                PyTuple_GET_ITEM(place, 1), PyTuple_GET_ITEM(place, 2));
}

/* A zone with tags lasts for one `with`, so the memory of the last is kept for the next. */
#ifdef Py_GIL_DISABLED
enum { CAN_REUSE = false };
#else
enum { CAN_REUSE = true };
#endif
static pz_zone_object *spare;

static void dealloc(PyObject *self)
{
    pz_zone_object *zone = (pz_zone_object *)self;
    for (Py_ssize_t at = 0; at < Py_SIZE(self); at++)
        Py_XDECREF(zone->tags[at].text_owner);
    if (zone->trial) {
        Py_DECREF(zone->trial->code);
        free(zone->trial);
    }
    Py_XDECREF(zone->keys);
    Py_DECREF(zone->place);
    if (CAN_REUSE && !spare && Py_SIZE(self))
        spare = zone;
    else
        PyObject_Free(self);
}

static PyMethodDef methods[] = {
    {"__enter__", enter_unbound, METH_NOARGS, NULL},
    {"__exit__", exit_unbound, METH_VARARGS, NULL},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"_put_on_trial", put_on_trial, METH_O, NULL},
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

static bool bind_to_self(const char *name)
{
    PyObject *method = PyObject_GetAttrString((PyObject *)&pz_zone_type, name);
    self_descriptor *descriptor =
        method ? PyObject_New(self_descriptor, &self_descriptor_type) : NULL;
    if (!descriptor)
        return false;
    descriptor->method = method;
    int failed = PyDict_SetItemString(pz_zone_type.tp_dict, name, (PyObject *)descriptor);
    Py_DECREF(descriptor);
    PyType_Modified(&pz_zone_type);
    return !failed;
}

bool pz_zone_type_ready(void)
{
    idling = pz_private_idling();
    return !PyType_Ready(&self_descriptor_type) && !PyType_Ready(&pz_zone_type) &&
           bind_to_self("__enter__") && bind_to_self("__exit__");
}

PZ_INLINE pz_zone_object *allocate(uint32_t id, PyObject *place, Py_ssize_t tags)
{
    pz_zone_object *zone = CAN_REUSE && tags && spare && Py_SIZE(spare) >= tags ? spare : NULL;
    if (zone) {
        spare = NULL;
        Py_SET_REFCNT(zone, 1);
    } else {
        zone = PyObject_NewVar(pz_zone_object, &pz_zone_type, tags);
    }
    if (zone) {
        Py_SET_SIZE(zone, 0);
        zone->vectorcall = call;
        zone->id = id;
        zone->place = Py_NewRef(place);
        zone->keys = NULL;
        zone->trial = NULL;
        zone->body = NULL;
    }
    return zone;
}

pz_zone_object *pz_zone_new(PyObject *name, PyObject *file, int line, bool overflows)
{
    struct pz_text text, path;
    pz_zone_object *zone = NULL;
    PyObject *text_owner = pz_encode(name, &text);
    PyObject *path_owner = text_owner ? pz_encode(file, &path) : NULL;
    PyObject *place = path_owner ? Py_BuildValue("OOi", name, file, line) : NULL;
    if (place && overflows) {
        pz_private_too_many_names(text);
        zone = allocate(PZ_OVERFLOW_ZONE, place, 0);
    } else if (place) {
        zone = allocate(pz_private_zone(text, path.bytes, (uint32_t)pz_max(line, 0), 0), place, 0);
    }
    Py_XDECREF(place);
    Py_XDECREF(path_owner);
    Py_XDECREF(text_owner);
    return zone;
}

PyObject *pz_zone_tagged(pz_zone_object *zone, PyObject *const *values, PyObject *keys)
{
    pz_zone_object *tagged = allocate(zone->id, zone->place, PyTuple_GET_SIZE(keys));
    if (!tagged)
        return NULL;
    tagged->keys = Py_NewRef(keys);
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(keys); at++) {
        PyObject *key = PyTuple_GET_ITEM(keys, at);
        if (!pz_hold_small_int(&tagged->tags[at], key, values[at]) &&
            !pz_hold_value(&tagged->tags[at], key, values[at], "tag")) {
            Py_DECREF(tagged);
            return NULL;
        }
        Py_SET_SIZE(tagged, at + 1);
    }
    return (PyObject *)tagged;
}
