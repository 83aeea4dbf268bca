/* Starts and ends spans, and keeps track of those whose calls are on the stack. */

#include "python/marks/span.h"

#include <structmember.h>

#include "python/compatibility.h"
#include "python/marks/span_attributes.h"

/* A ContextVar for the span whose call was last put on the stack. The `beneath` fields lead from
 * that to the others there. It differs from the current span, which only the program chooses. */
static PyObject *latest_span;

static PyObject *begin_name;

static bool is_given(const PyObject *field) { return field && field != Py_None; }

static bool is_span(PyObject *object)
{
    return object && PyObject_TypeCheck(object, &pz_span_type);
}

/* Any thread may end a span, so these two guard the fields that change. Both take or give a new
 * reference, or NULL. */

static PyObject *get_field(pz_span_object *span, PyObject **field)
{
    (void)span; /* With the GIL, a critical section ignores its object. */
    PyObject *value;
    Py_BEGIN_CRITICAL_SECTION(span);
    value = Py_XNewRef(*field);
    Py_END_CRITICAL_SECTION();
    return value;
}

static void set_field(pz_span_object *span, PyObject **field, PyObject *value)
{
    (void)span;
    PyObject *old;
    Py_BEGIN_CRITICAL_SECTION(span);
    old = *field;
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(old);
}

/* ---- The spans on the stack ---- */

/* Follows `beneath` past the spans that have left the stack. It takes and gives a new reference, or
 * NULL. */
static PyObject *first_on_stack(PyObject *link)
{
    while (link) {
        pz_span_object *span = (pz_span_object *)link;
        if (!pz_load(&span->has_ended) && !pz_call_handle_is_aside((pz_call_handle *)span->handle))
            break;
        Py_SETREF(link, get_field(span, &span->beneath));
    }
    return link;
}

static PyObject *find_latest(void)
{
    PyObject *link = NULL;
    PyContextVar_Get(latest_span, NULL, &link);
    return first_on_stack(link);
}

/* Begins the span's call, and takes over the reference to `beneath`. */
static bool begin_call(pz_span_object *span, PyObject *zone, PyObject *beneath)
{
    set_field(span, &span->beneath, beneath);
    span->handle = (PyObject *)pz_call_handle_begin((pz_zone_object *)zone);
    PyObject *token = span->handle ? PyContextVar_Set(latest_span, (PyObject *)span) : NULL;
    Py_XDECREF(token);
    return token != NULL;
}

/* ---- Starting and ending ---- */

PyObject *pz_span_new(pz_tracer *tracer, const struct pz_span_arguments *arguments)
{
    pz_span_object *span = (pz_span_object *)tracer->span_type->tp_alloc(tracer->span_type, 0);
    if (!span)
        return NULL;
    span->tracer = (pz_tracer *)Py_NewRef(tracer);
    span->name = Py_NewRef(arguments->name);
    span->context = Py_NewRef(arguments->context);
    span->kind = Py_NewRef(arguments->kind);
    span->links = Py_NewRef(arguments->links);
    span->records_exception = arguments->records_exception;
    span->start_time = Py_NewRef(arguments->start_time);
    span->fails_on_exception = arguments->fails_on_exception;
    span->becomes_current = arguments->becomes_current;
    span->ends_on_exit = arguments->ends_on_exit;
    if (is_given(arguments->attributes)) {
        span->attributes = pz_as_new_dict(arguments->attributes);
        if (!span->attributes)
            Py_CLEAR(span);
    }
    return (PyObject *)span;
}

static PyObject *current_context(const pz_span_object *span)
{
    PyObject *context = NULL;
    PyContextVar_Get(span->tracer->current_context, NULL, &context);
    return context ? context : PyDict_New();
}

static bool find_parent(pz_span_object *span)
{
    PyObject *context = is_given(span->context) ? Py_NewRef(span->context) : current_context(span);
    if (!context)
        return false;
    if (PyDict_Check(context))
        span->parent = Py_XNewRef(PyDict_GetItem(context, span->tracer->span_key));
    Py_DECREF(context);
    Py_CLEAR(span->context);
    if (!span->origin)
        span->origin = Py_XNewRef(is_span(span->parent) ? ((pz_span_object *)span->parent)->origin
                                                        : span->parent);
    return true;
}

/* Returns a new reference to the zone of a plain span, or NULL if the subclass must choose one. */
static PyObject *plain_zone(const pz_span_object *span, const PyObject *latest)
{
    bool is_plain = latest == span->parent && !is_given(span->kind) &&
                    !is_given(span->start_time) && PyUnicode_CheckExact(span->name);
    if (!is_plain)
        return NULL;
    PyObject *zone;
    Py_BEGIN_CRITICAL_SECTION(span->tracer->plain_zones);
    zone = Py_XNewRef(PyDict_GetItem(span->tracer->plain_zones, span->name));
    Py_END_CRITICAL_SECTION();
    return zone;
}

bool pz_span_start(PyObject *self)
{
    pz_span_object *span = (pz_span_object *)self;
    if (span->has_started)
        return true;
    span->has_started = true;
    if (!find_parent(span))
        return false;
    PyObject *latest = find_latest();
    PyObject *zone = plain_zone(span, latest);
    bool has_begun;
    if (zone) {
        span->rules = Py_NewRef(span->tracer->plain_rules);
        has_begun = begin_call(span, zone, latest);
        Py_DECREF(zone);
    } else {
        has_begun =
            pz_succeeded(PyObject_CallMethodOneArg(self, begin_name, latest ? latest : Py_None));
        Py_XDECREF(latest);
    }
    return has_begun && (!span->attributes || pz_span_apply_rules(span, span->attributes));
}

static void finish(pz_span_object *span)
{
    if (__atomic_exchange_n(&span->has_ended, true, __ATOMIC_ACQ_REL))
        return;
    if (span->handle) {
        PyObject *failure = get_field(span, &span->failure);
        pz_call_handle_end((pz_call_handle *)span->handle, failure ? failure : Py_None);
        Py_XDECREF(failure);
    }
    /* Spans that outlive each other in turn would otherwise keep all their forebears alive. */
    set_field(span, &span->parent, NULL);
    set_field(span, &span->beneath, first_on_stack(get_field(span, &span->beneath)));
}

static PyObject *end(PyObject *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count),
                     PyObject *Py_UNUSED(keys))
{
    finish((pz_span_object *)self);
    Py_RETURN_NONE;
}

static bool become_current(pz_span_object *span)
{
    PyObject *outer = current_context(span);
    /* Its class is a subclass of dict, and calling that would take twice as long. */
    bool is_dict = outer && PyDict_Check(outer);
    PyObject *inner = is_dict ? PyDict_Type.tp_new(Py_TYPE(outer), NULL, NULL) : NULL;
    if (outer && !is_dict)
        PyErr_Format(PyExc_TypeError, "the current context is not a Context");
    if (inner && PyDict_Update(inner, outer) == 0 &&
        PyDict_SetItem(inner, span->tracer->span_key, (PyObject *)span) == 0)
        set_field(span, &span->token, PyContextVar_Set(span->tracer->current_context, inner));
    Py_XDECREF(inner);
    Py_XDECREF(outer);
    return span->token != NULL;
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_span_object *span = (pz_span_object *)self;
    if (!pz_span_start(self) || (span->becomes_current && !become_current(span)))
        return NULL;
    return Py_NewRef(self);
}

static PyObject *leave(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    pz_span_object *span = (pz_span_object *)self;
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "__exit__() takes three arguments");
    /* This fails if another task closes the generator that the block is in, and that task's context
     * then has nothing to undo. */
    if (span->token && PyContextVar_Reset(span->tracer->current_context, span->token) < 0)
        PyErr_Clear();
    set_field(span, &span->token, NULL);
    PyObject *type = args[0];
    bool is_error = type != Py_None && PyErr_GivenExceptionMatches(type, PyExc_Exception);
    if (type != Py_None && (span->fails_on_exception || !is_error))
        set_field(span, &span->failure, Py_NewRef(type));
    if (span->ends_on_exit)
        finish(span);
    else if (span->handle)
        pz_call_handle_set_aside((pz_call_handle *)span->handle);
    /* A further `with` has the span itself as its manager, and that only ends it. */
    span->becomes_current = false;
    span->ends_on_exit = true;
    Py_RETURN_NONE;
}

/* ---- For the subclass ---- */

static PyObject *start(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return pz_span_start(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *open_call(PyObject *self, PyObject *zone)
{
    pz_span_object *span = (pz_span_object *)self;
    if (!Py_IS_TYPE(zone, &pz_zone_type) || span->handle)
        return PyErr_Format(PyExc_TypeError, "_open() takes a zone, once");
    return begin_call(span, zone, find_latest()) ? Py_NewRef(span->handle) : NULL;
}

static PyObject *is_innermost(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_call_handle *handle = (pz_call_handle *)((pz_span_object *)self)->handle;
    return PyBool_FromLong(handle && pz_call_handle_is_innermost(handle));
}

static PyObject *set_aside(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_call_handle *handle = (pz_call_handle *)((pz_span_object *)self)->handle;
    bool is_aside = handle && pz_call_handle_set_aside(handle);
    PyObject *latest = is_aside ? find_latest() : NULL;
    return latest ? latest : Py_NewRef(Py_None);
}

static PyObject *bring_back(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_span_object *span = (pz_span_object *)self;
    if (!span->handle || !pz_call_handle_is_aside((pz_call_handle *)span->handle))
        Py_RETURN_NONE;
    PyObject *latest = find_latest();
    if (!pz_call_handle_bring_back((pz_call_handle *)span->handle)) {
        Py_XDECREF(latest);
        Py_RETURN_NONE;
    }
    set_field(span, &span->beneath, latest);
    return pz_succeeded(PyContextVar_Set(latest_span, self)) ? Py_NewRef(Py_None) : NULL;
}

/* ---- The type ---- */

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    pz_span_object *span = (pz_span_object *)self;
    PyObject *fields[] = {(PyObject *)span->tracer,
                          span->name,
                          span->context,
                          span->kind,
                          span->links,
                          span->start_time,
                          span->attributes,
                          span->parent,
                          span->origin,
                          span->beneath,
                          span->rules,
                          span->failure,
                          span->token};
    for (size_t at = 0; at < pz_length(fields); at++)
        Py_VISIT(fields[at]);
    return 0;
}

static int clear(PyObject *self)
{
    pz_span_object *span = (pz_span_object *)self;
    PyObject **fields[] = {&span->name,       &span->context,    &span->kind,    &span->links,
                           &span->start_time, &span->attributes, &span->parent,  &span->origin,
                           &span->beneath,    &span->rules,      &span->failure, &span->token};
    for (size_t at = 0; at < pz_length(fields); at++)
        Py_XSETREF(*fields[at], NULL);
    return 0;
}

static void dealloc(PyObject *self)
{
    pz_span_object *span = (pz_span_object *)self;
    PyObject_GC_UnTrack(self);
    Py_CLEAR(span->handle);
    clear(self);
    Py_CLEAR(span->tracer);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"set_attribute", PZ_AS_METHOD(pz_span_set_attribute), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"end", PZ_AS_METHOD(end), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", PZ_AS_METHOD(leave), METH_FASTCALL, NULL},
    {"_add_attributes", pz_span_add_attributes, METH_O, NULL},
    {"_start", start, METH_NOARGS, NULL},
    {"_open", open_call, METH_O, NULL},
    {"_is_innermost", is_innermost, METH_NOARGS, NULL},
    {"_set_aside", set_aside, METH_NOARGS, NULL},
    {"_bring_back", bring_back, METH_NOARGS, NULL},
    {0},
};

#define MEMBER(field, type, flags) {"_" #field, type, offsetof(pz_span_object, field), flags, NULL}

static PyMemberDef members[] = {
    MEMBER(tracer, T_OBJECT, READONLY),
    MEMBER(name, T_OBJECT, 0),
    MEMBER(context, T_OBJECT, READONLY),
    MEMBER(kind, T_OBJECT, READONLY),
    MEMBER(links, T_OBJECT, READONLY),
    MEMBER(start_time, T_OBJECT, READONLY),
    MEMBER(attributes, T_OBJECT, READONLY),
    MEMBER(parent, T_OBJECT, 0),
    MEMBER(origin, T_OBJECT, 0),
    MEMBER(handle, T_OBJECT, READONLY),
    MEMBER(rules, T_OBJECT, 0),
    MEMBER(failure, T_OBJECT, 0),
    MEMBER(fails_on_exception, T_BOOL, READONLY),
    MEMBER(records_exception, T_BOOL, READONLY),
    MEMBER(ends_on_exit, T_BOOL, READONLY),
    MEMBER(has_ended, T_BOOL, READONLY),
    {0},
};

PyTypeObject pz_span_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Span",
    .tp_basicsize = sizeof(pz_span_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
    .tp_members = members,
};

bool pz_add_span_type(PyObject *module)
{
    if (!latest_span)
        latest_span = PyContextVar_New("perfzone.latest_span", NULL);
    begin_name = PyUnicode_InternFromString("_begin");
    return latest_span && begin_name && PyModule_AddType(module, &pz_span_type) == 0;
}
