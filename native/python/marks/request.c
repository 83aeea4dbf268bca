/* Tags a request's call, and decides how it ended. */

#include "python/marks/request.h"

#include "python/compatibility.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"

static PyTypeObject request_type;

/* Each context keeps its last request, which counts only for as long as its call is open. */
static PyObject *current_variable;

/* name_requests() sets these once, before the first request. */
static struct {
    pz_zone_object *zone;
    uint32_t route, method, status, id, trace_id;
    PyObject *unmatched_route;
} names;

static void replace(pz_request *request, PyObject **field, PyObject *value)
{
    (void)request; /* With a GIL, a critical section is empty. */
    PyObject *old;
    Py_BEGIN_CRITICAL_SECTION(request);
    old = *field;
    *field = Py_XNewRef(value);
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(old);
}

/* Returns a new reference, or NULL. */
static PyObject *read_field(pz_request *request, PyObject *const *field)
{
    (void)request;
    PyObject *value;
    Py_BEGIN_CRITICAL_SECTION(request);
    value = Py_XNewRef(*field);
    Py_END_CRITICAL_SECTION();
    return value;
}

/* ---- Beginning ---- */

/* Tags the call that has just begun, unless the text is empty. */
static void tag_new_call(uint32_t key, struct pz_text text)
{
    if (text.size)
        pz_private_annotate(PZ_TAG, &(struct pz_value){key, PZ_TEXT, text.size, text.bytes});
}

static pz_request *new_request(void)
{
    pz_request *request = (pz_request *)PyType_GenericAlloc(&request_type, 0);
    if (request)
        request->is_in_application = true;
    return request;
}

static bool is_open(PyObject *request)
{
    return request && !pz_call_handle_has_ended(((pz_request *)request)->call);
}

pz_request *pz_open_request(void)
{
    PyObject *found = NULL;
    if (PyContextVar_Get(current_variable, NULL, &found) < 0)
        pz_discard_error();
    /* A greenlet or a pool's job does not get a copy of its spawner's context. From Python 3.14 a
     * pool's thread may have one of whichever request started that thread. */
    const struct pz_task_step *step = pz_current_task_step;
    PyObject *spawners = step && step->state ? step->state->request : NULL;
    bool may_be_inherited = spawners && step->kind == PZ_JOB_STEP && is_open(found) &&
                            !pz_call_handle_is_within_reach(((pz_request *)found)->call);
    if (is_open(found) && !may_be_inherited)
        return (pz_request *)found;
    Py_XDECREF(found);
    return is_open(spawners) ? (pz_request *)Py_NewRef(spawners) : NULL;
}

/* Whether the request is a span's, and a layer may still take over its call. */
static bool is_free_to_take(const pz_request *request)
{
    return request->is_adopted && pz_call_handle_is_innermost(request->call);
}

/* A layer knows more of a request than a span around it does, so it goes on with the span's call.
 */
static pz_call_handle *take_or_begin_call(void)
{
    pz_request *outer = pz_open_request();
    bool takes = outer && is_free_to_take(outer);
    pz_call_handle *call =
        takes ? (pz_call_handle *)Py_NewRef(outer->call) : pz_call_handle_begin(names.zone);
    Py_XDECREF(outer);
    return call;
}

pz_request *pz_request_begin(const struct pz_arrival *arrival)
{
    pz_request *request = new_request();
    if (request)
        request->call = take_or_begin_call();
    if (!request || !request->call) {
        pz_discard_error();
        Py_XDECREF(request);
        return NULL;
    }
    char copy[PZ_MAX_ID_BYTES];
    struct pz_text trace_id = pz_trace_id_of(arrival->traceparent);
    struct pz_text id = pz_printable_id(arrival->request_id, copy);
    /* The route stays so unless a router, or the program's own pz.tag(), gives another. */
    tag_new_call(names.route, pz_protocol_text(names.unmatched_route));
    tag_new_call(names.method, pz_known_method(arrival->method));
    tag_new_call(names.id, id.size ? id : trace_id);
    tag_new_call(names.trace_id, trace_id);
    memcpy(request->trace_id, trace_id.bytes, trace_id.size);
    request->has_id = id.size || trace_id.size;
    request->is_head = pz_text_equals(arrival->method, "HEAD");
    request->earlier_exception = PyErr_GetHandledException();
    pz_request_make_current(request);

    if (arrival->describe != Py_None) {
        PyObject *result = PyObject_CallFunctionObjArgs(arrival->describe, request->call,
                                                        arrival->connection, NULL);
        if (!result)
            pz_discard_error();
        Py_XDECREF(result);
    }
    return request;
}

/* ---- The current request ---- */

void pz_request_make_current(pz_request *request)
{
    PyObject *token = PyContextVar_Set(current_variable, (PyObject *)request);
    if (!token)
        pz_discard_error();
    Py_XDECREF(token);
}

pz_request *pz_request_of_outer_layer(void)
{
    pz_request *request = pz_open_request();
    if (request && (!request->is_in_application || is_free_to_take(request)))
        Py_CLEAR(request);
    return request;
}

/* Inside an open call, the request needs its place on the stack, or that would get its tags. */
bool pz_request_can_be_skipped(void)
{
    return pz_private_is_paused() && !pz_private_has_open_calls();
}

/* ---- Routes ---- */

/* Returns a new reference, or NULL with an exception. */
static PyObject *with_prefix(pz_request *request, PyObject *template)
{
    PyObject *prefix = read_field(request, &request->prefix);
    PyObject *joined = prefix ? PyUnicode_Concat(prefix, template) : Py_NewRef(template);
    Py_XDECREF(prefix);
    return joined;
}

/* Anything but a str says that no route matched. */
static void tag_route(pz_request *request, PyObject *template)
{
    PyObject *route = PyUnicode_Check(template) ? with_prefix(request, template)
                                                : Py_NewRef(names.unmatched_route);
    struct pz_text text;
    PyObject *owner = route ? pz_encode(route, &text) : NULL;
    Py_XDECREF(route);
    if (!owner) {
        pz_discard_error();
        return;
    }
    struct pz_value value = {names.route, PZ_TEXT, text.size, text.bytes};
    /* From another task, the tag is written only as the request ends. Readers take that of a task
     * call for a request that is still open, or that never ended. */
    const struct pz_task_step *step = pz_entered_task_step();
    if (step && pz_task_call_is_innermost(step->state))
        pz_private_annotate(PZ_TAG, &value);
    pz_call_handle_tag(request->call, (struct pz_held_value){value, owner});
}

void pz_request_find_route_with(pz_request *request, PyObject *function, PyObject *connection)
{
    if (function == Py_None)
        return;
    PyObject *pair = PyTuple_Pack(2, function, connection);
    if (!pair)
        pz_discard_error();
    replace(request, &request->route_finder, pair);
    Py_XDECREF(pair);
}

static void ask_for_route(pz_request *request)
{
    PyObject *pair = read_field(request, &request->route_finder);
    if (!pair)
        return;
    PyObject *template = PyObject_CallOneArg(PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
    if (!template)
        pz_discard_error();
    else if (template != Py_None)
        tag_route(request, template);
    Py_XDECREF(template);
    Py_DECREF(pair);
}

/* ---- The response ---- */

static void tag_status(pz_request *request, int status)
{
    if (status == request->status)
        return;
    request->status = status;
    struct pz_value value = {names.status, PZ_INT, (uint64_t)status, NULL};
    pz_call_handle_tag(request->call, (struct pz_held_value){value, NULL});
}

PyObject *pz_request_handled_exception(const pz_request *request)
{
    PyObject *exception = PyErr_GetHandledException();
    bool is_new = exception && exception != Py_None && exception != request->earlier_exception;
    PyObject *type = is_new ? (PyObject *)Py_TYPE(exception) : NULL;
    Py_XDECREF(exception);
    return type;
}

void pz_request_respond(pz_request *request, int status, PyObject *headers)
{
    if (pz_call_handle_has_ended(request->call))
        return;
    tag_status(request, status);
    replace(request, &request->response_headers, headers);
    /* Starlette sends its error page from an `except` clause, and only then raises again. */
    if (status == PZ_HTTP_INTERNAL_SERVER_ERROR && !request->failure)
        replace(request, &request->failure, pz_request_handled_exception(request));
}

/* Returns -1 if the response does not say. */
static int64_t content_length(pz_request *request)
{
    int64_t length = -1;
    PyObject *headers = read_field(request, &request->response_headers);
    struct pz_text name;
    PyObject *value;
    for (Py_ssize_t at = 0; pz_header_at(headers, at, &name, &value); at++)
        if (pz_is_header(name, "content-length"))
            length = strtoll(pz_protocol_text(value).bytes, NULL, 10);
    Py_XDECREF(headers);
    return length;
}

bool pz_request_is_answered(pz_request *request)
{
    int status = request->status;
    if (!status)
        return false;
    if (request->is_head || status == PZ_HTTP_NO_CONTENT || status == PZ_HTTP_NOT_MODIFIED)
        return true;
    int64_t length = content_length(request);
    return length >= 0 && request->body_bytes >= length;
}

static void end_call(pz_request *request, PyObject *raised)
{
    PyObject *const cancellation = PyExc_GeneratorExit;
    if (request->status == PZ_HTTP_SWITCHING_PROTOCOLS) {
        /* A websocket keeps its status, and for its client to leave is a normal end. */
        PyObject *outcome = raised && request->has_hung_up ? cancellation : raised;
        pz_call_handle_end(request->call, outcome ? outcome : Py_None);
    } else if (request->has_hung_up || (raised && pz_is_cancellation((PyTypeObject *)raised))) {
        tag_status(request, PZ_HTTP_CLIENT_CLOSED_REQUEST);
        pz_call_handle_end(request->call, cancellation);
    } else if (raised || !request->status) {
        tag_status(request, PZ_HTTP_INTERNAL_SERVER_ERROR);
        pz_call_handle_end(request->call, raised);
    } else {
        bool is_error = request->status >= PZ_HTTP_INTERNAL_SERVER_ERROR;
        PyObject *failure = is_error ? read_field(request, &request->failure) : NULL;
        pz_call_handle_end(request->call, failure ? failure : Py_None);
        Py_XDECREF(failure);
    }
}

/* The context keeps the request, which must not keep the program's objects. */
static int clear(PyObject *self)
{
    pz_request *request = (pz_request *)self;
    replace(request, &request->route_finder, NULL);
    replace(request, &request->response_headers, NULL);
    replace(request, &request->failure, NULL);
    replace(request, &request->earlier_exception, NULL);
    return 0;
}

void pz_request_end(pz_request *request, PyObject *raised)
{
    if (pz_call_handle_has_ended(request->call))
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    ask_for_route(request);
    end_call(request, raised);
    clear((PyObject *)request);
    PyErr_Restore(type, value, traceback);
}

/* ---- The type ---- */

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    pz_request *request = (pz_request *)self;
    Py_VISIT(request->route_finder);
    Py_VISIT(request->response_headers);
    Py_VISIT(request->failure);
    Py_VISIT(request->earlier_exception);
    return 0;
}

static void dealloc(PyObject *self)
{
    pz_request *request = (pz_request *)self;
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_XDECREF(request->prefix);
    Py_XDECREF(request->call);
    PyObject_GC_Del(self);
}

static PyTypeObject request_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Request",
    .tp_basicsize = sizeof(pz_request),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_dealloc = dealloc,
};

/* ---- The Python interface ---- */

static PyObject *name_requests(PyObject *Py_UNUSED(module), PyObject *args)
{
    uint32_t *const ids[] = {&names.route, &names.method, &names.status, &names.id,
                             &names.trace_id};
    PyObject *zone, *unmatched_route, *keys[pz_length(ids)];
    if (!PyArg_ParseTuple(args, "O!UUUUUU", &pz_zone_type, &zone, &unmatched_route, &keys[0],
                          &keys[1], &keys[2], &keys[3], &keys[4]))
        return NULL;
    for (size_t at = 0; at < pz_length(ids); at++)
        *ids[at] = pz_private_string(pz_protocol_text(keys[at]));
    names.unmatched_route = Py_NewRef(unmatched_route);
    names.zone = (pz_zone_object *)Py_NewRef(zone);
    Py_RETURN_NONE;
}

static PyObject *current_request(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_request *request = pz_open_request();
    PyObject *call = Py_NewRef(request ? (PyObject *)request->call : Py_None);
    Py_XDECREF(request);
    return call;
}

static PyObject *request_has_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_request *request = pz_open_request();
    bool has_id = request && request->has_id;
    Py_XDECREF(request);
    return PyBool_FromLong(has_id);
}

static PyObject *request_trace_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_request *request = pz_open_request();
    bool has_one = request && request->trace_id[0];
    PyObject *trace_id = has_one ? PyUnicode_FromStringAndSize(request->trace_id, PZ_TRACE_ID_BYTES)
                                 : Py_NewRef(Py_None);
    Py_XDECREF(request);
    return trace_id;
}

static PyObject *adopt_request(PyObject *Py_UNUSED(module), PyObject *call)
{
    if (!pz_is_call_handle(call))
        return PyErr_Format(PyExc_TypeError, "adopt_request() takes the handle of a call");
    pz_request *request = new_request();
    if (!request)
        return NULL;
    request->call = (pz_call_handle *)Py_NewRef(call);
    request->is_adopted = true;
    pz_request_make_current(request);
    Py_DECREF(request);
    Py_RETURN_NONE;
}

/* The first route counts, as a view may go on to call another application or a test client. */
static PyObject *set_route(PyObject *Py_UNUSED(module), PyObject *template)
{
    pz_request *request = pz_open_request();
    if (request && !request->has_route) {
        request->has_route = true;
        tag_route(request, template);
    }
    Py_XDECREF(request);
    Py_RETURN_NONE;
}

static PyObject *enter_mount(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *path, *template;
    if (!PyArg_ParseTuple(args, "UO", &path, &template))
        return NULL;
    pz_request *request = pz_open_request();
    if (request && !request->has_route) {
        PyObject *prefix = with_prefix(request, path);
        if (!prefix)
            pz_discard_error();
        replace(request, &request->prefix, prefix);
        Py_XDECREF(prefix);
        tag_route(request, template);
    }
    Py_XDECREF(request);
    Py_RETURN_NONE;
}

static PyObject *fail_request(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_request *request = pz_open_request();
    if (request)
        replace(request, &request->failure, pz_request_handled_exception(request));
    Py_XDECREF(request);
    Py_RETURN_NONE;
}

bool pz_add_requests(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"name_requests", name_requests, METH_VARARGS, NULL},
        {"current_request", current_request, METH_NOARGS, NULL},
        {"request_has_id", request_has_id, METH_NOARGS, NULL},
        {"request_trace_id", request_trace_id, METH_NOARGS, NULL},
        {"adopt_request", adopt_request, METH_O, NULL},
        {"set_route", set_route, METH_O, NULL},
        {"enter_mount", enter_mount, METH_VARARGS, NULL},
        {"fail_request", fail_request, METH_NOARGS, NULL},
        {0},
    };
    if (!current_variable)
        current_variable = PyContextVar_New("perfzone.request", NULL);
    if (!current_variable || PyModule_AddType(module, &request_type) < 0)
        return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
