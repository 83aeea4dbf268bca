/* Takes the arguments of a new span, or hands them on once the program has set a provider. */

#include "python/marks/tracer.h"

#include "python/compatibility.h"
#include "python/marks/span.h"

/* The parameters of start_as_current_span(), in order. start_span() lacks the last. */
enum {
    NAME,
    CONTEXT,
    KIND,
    ATTRIBUTES,
    LINKS,
    START_TIME,
    RECORD_EXCEPTION,
    SET_STATUS_ON_EXCEPTION,
    END_ON_EXIT,
    PARAMETERS
};
static const char *const PARAMETER_NAMES[PARAMETERS] = {
    "name",
    "context",
    "kind",
    "attributes",
    "links",
    "start_time",
    "record_exception",
    "set_status_on_exception",
    "end_on_exit",
};

/* Interned strings. */
static struct {
    PyObject *parameters[PARAMETERS];
    PyObject *provider;
} names;

/* Returns the position of the parameter with that name, or PARAMETERS. */
static int position_of(PyObject *keyword)
{
    for (int at = 0; at < PARAMETERS; at++)
        if (keyword == names.parameters[at])
            return at;
    int at = 0;
    while (at < PARAMETERS && !pz_same_string(keyword, names.parameters[at]))
        at++;
    return at;
}

static bool is_on(PyObject *given) { return given != Py_False; }

/* Returns a span that has not started, or NULL with an exception. */
static PyObject *new_span(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keys,
                          bool becomes_current)
{
    int accepted = becomes_current ? PARAMETERS : END_ON_EXIT;
    if (count > accepted)
        return PyErr_Format(PyExc_TypeError, "a span takes at most %d arguments", accepted);
    PyObject *given[PARAMETERS];
    for (int at = 0; at < PARAMETERS; at++)
        given[at] = at < count ? args[at] : Py_None;
    for (Py_ssize_t at = 0; keys && at < PyTuple_GET_SIZE(keys); at++) {
        PyObject *keyword = PyTuple_GET_ITEM(keys, at);
        int position = position_of(keyword);
        if (position >= accepted || position < count)
            return PyErr_Format(PyExc_TypeError, "a span got the unexpected argument %R", keyword);
        given[position] = args[count + at];
    }
    struct pz_span_arguments arguments = {
        .name = given[NAME],
        .context = given[CONTEXT],
        .kind = given[KIND],
        .attributes = given[ATTRIBUTES],
        .links = given[LINKS],
        .start_time = given[START_TIME],
        .records_exception = is_on(given[RECORD_EXCEPTION]),
        .fails_on_exception = is_on(given[SET_STATUS_ON_EXCEPTION]),
        .becomes_current = becomes_current,
        .ends_on_exit = is_on(given[END_ON_EXIT]),
    };
    return pz_span_new((pz_tracer *)self, &arguments);
}

static bool gives_way(PyObject *self)
{
    PyObject *globals = ((pz_tracer *)self)->api_globals;
    return globals != Py_None && PyDict_GetItem(globals, names.provider) != Py_None;
}

/* Calls that method of the program's own tracer. */
static PyObject *hand_on(PyObject *self, const char *method_name, PyObject *const *args,
                         Py_ssize_t count, PyObject *keys)
{
    PyObject *tracer = PyObject_CallMethod(self, "_real_tracer", NULL);
    PyObject *method = tracer ? PyObject_GetAttrString(tracer, method_name) : NULL;
    PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)count, keys) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(tracer);
    return result;
}

static PyObject *prepare_span(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keys)
{
    return new_span(self, args, count, keys, false);
}

static PyObject *start_span(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
    if (gives_way(self))
        return hand_on(self, "start_span", args, count, keys);
    PyObject *span = new_span(self, args, count, keys, false);
    if (span && !pz_span_start(span))
        Py_CLEAR(span);
    return span;
}

/* The span is its own context manager, and starts as it is entered. */
static PyObject *start_as_current_span(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                       PyObject *keys)
{
    if (gives_way(self))
        return hand_on(self, "start_as_current_span", args, count, keys);
    return new_span(self, args, count, keys, true);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    pz_tracer *tracer = (pz_tracer *)self;
    Py_VISIT(tracer->span_type);
    Py_VISIT(tracer->current_context);
    Py_VISIT(tracer->plain_zones);
    Py_VISIT(tracer->plain_rules);
    Py_VISIT(tracer->api_globals);
    return 0;
}

static void dealloc(PyObject *self)
{
    pz_tracer *tracer = (pz_tracer *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(tracer->span_type);
    Py_XDECREF(tracer->current_context);
    Py_XDECREF(tracer->span_key);
    Py_XDECREF(tracer->plain_zones);
    Py_XDECREF(tracer->plain_rules);
    Py_XDECREF(tracer->api_globals);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *new_tracer(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *span_type, *current_context, *span_key, *zones, *rules, *globals;
    if (!PyArg_ParseTuple(args, "O!O!UO!OO", &PyType_Type, &span_type, &PyContextVar_Type,
                          &current_context, &span_key, &PyDict_Type, &zones, &rules, &globals))
        return NULL;
    if (!PyType_IsSubtype((PyTypeObject *)span_type, &pz_span_type))
        return PyErr_Format(PyExc_TypeError, "a tracer makes a subclass of Span");
    pz_tracer *tracer = (pz_tracer *)type->tp_alloc(type, 0);
    if (!tracer)
        return NULL;
    tracer->span_type = (PyTypeObject *)Py_NewRef(span_type);
    tracer->current_context = Py_NewRef(current_context);
    tracer->span_key = Py_NewRef(span_key);
    tracer->plain_zones = Py_NewRef(zones);
    tracer->plain_rules = Py_NewRef(rules);
    tracer->api_globals = Py_NewRef(globals);
    return (PyObject *)tracer;
}

static PyMethodDef methods[] = {
    {"prepare_span", PZ_AS_METHOD(prepare_span), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"start_span", PZ_AS_METHOD(start_span), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"start_as_current_span", PZ_AS_METHOD(start_as_current_span), METH_FASTCALL | METH_KEYWORDS,
     NULL},
    {0},
};

static PyTypeObject tracer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Tracer",
    .tp_basicsize = sizeof(pz_tracer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = new_tracer,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
};

bool pz_add_tracer_types(PyObject *module)
{
    for (int at = 0; at < PARAMETERS; at++) {
        names.parameters[at] = PyUnicode_InternFromString(PARAMETER_NAMES[at]);
        if (!names.parameters[at])
            return false;
    }
    names.provider = PyUnicode_InternFromString("_TRACER_PROVIDER");
    return names.provider && pz_add_span_type(module) &&
           PyModule_AddType(module, &tracer_type) == 0;
}
