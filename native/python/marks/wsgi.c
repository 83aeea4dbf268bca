/* The stand-ins for start_response(), write() and the body.
 *
 * A server writes each chunk before it asks for the next, so a request ends as its body runs out.
 * The work of close() comes after the last byte, and is not part of it.
 */

#include "python/marks/wsgi.h"

#include "python/compatibility.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/stand_in.h"

static struct {
    PyObject *method, *request_id, *traceparent, *file_wrapper, *close;
} strings;

/* ---- start_response() and write() ---- */

static PyObject *call_write(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_stand_in *write = (pz_stand_in *)self;
    PyObject *result = PyObject_Vectorcall(write->target, args, count, keys);
    if (!result && pz_is_disconnection(PyErr_Occurred()))
        write->request->has_hung_up = true;
    return result;
}

static PyObject *call_start_response(PyObject *self, PyObject *const *args, size_t count,
                                     PyObject *keys)
{
    pz_stand_in *start = (pz_stand_in *)self;
    PyObject *write = PyObject_Vectorcall(start->target, args, count, keys);
    if (!write)
        return NULL;
    Py_ssize_t positional = PyVectorcall_NARGS(count);
    if (positional || (keys && PyTuple_GET_SIZE(keys))) {
        int status = (int)strtol(pz_protocol_text(args[0]).bytes, NULL, 10);
        pz_request_respond(start->request, status, positional > 1 ? args[1] : NULL);
    }
    if (PyCallable_Check(write))
        Py_SETREF(write, pz_stand_in_for_function(start->request, write, call_write));
    return write;
}

/* ---- The body ---- */

/* Ends a request whose body has not been seen to run out. A server whose write has failed closes
 * the body as it handles that exception, unless it is written in C and just stops asking. */
static void end_at_close(pz_request *request, bool has_stopped_asking)
{
    if (pz_call_handle_has_ended(request->call))
        return;
    PyObject *raised = pz_request_handled_exception(request);
    if (raised ? pz_is_disconnection(raised)
               : has_stopped_asking && !pz_request_is_answered(request))
        request->has_hung_up = true;
    pz_request_end(request, raised);
}

static PyObject *close_body(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    pz_stand_in *body = (pz_stand_in *)self;
    end_at_close(body->request, body->iterator || !body->request->status);
    PyObject *close = pz_optional_attribute(body->target, strings.close);
    PyObject *result = close ? PyObject_CallNoArgs(close) : Py_NewRef(Py_None);
    Py_XDECREF(close);
    return result;
}

/* A body may do the application's work as it is read, and call further applications. */
static void enter_application(pz_request *request)
{
    request->is_in_application = true;
    pz_request *current = pz_request_of_outer_layer();
    if (current != request)
        pz_request_make_current(request);
    Py_XDECREF(current);
}

static PyObject *iterate_body(PyObject *self)
{
    pz_stand_in *body = (pz_stand_in *)self;
    enter_application(body->request);
    Py_XSETREF(body->iterator, PyObject_GetIter(body->target));
    body->request->is_in_application = false;
    if (body->iterator)
        return Py_NewRef(self);
    pz_request_end(body->request, PyErr_Occurred());
    return NULL;
}

static PyObject *next_chunk(PyObject *self)
{
    pz_stand_in *body = (pz_stand_in *)self;
    if (!body->iterator) {
        PyObject *itself = iterate_body(self);
        if (!itself)
            return NULL;
        Py_DECREF(itself);
    }
    /* The body may work on after it has given all that its Content-Length promised. */
    if (body->request->body_bytes && pz_request_is_answered(body->request))
        pz_request_end(body->request, NULL);
    enter_application(body->request);
    PyObject *iterator = Py_NewRef(body->iterator);
    PyObject *chunk = PyIter_Next(iterator);
    Py_DECREF(iterator);
    body->request->is_in_application = false;
    if (!chunk)
        pz_request_end(body->request, PyErr_Occurred());
    else if (PyBytes_Check(chunk))
        body->request->body_bytes += PyBytes_GET_SIZE(chunk);
    return chunk;
}

/* A server may go through such a body a second time, to add up its length. So it gets the body's
 * own iterators, and the request ends at close(). */
static PyObject *iterate_sized_body(PyObject *self)
{
    return PyObject_GetIter(((pz_stand_in *)self)->target);
}

static Py_ssize_t length(PyObject *self) { return PyObject_Length(((pz_stand_in *)self)->target); }

/* Django's response is the body, and its items are the headers. */

static PyObject *get_item(PyObject *self, PyObject *key)
{
    return PyObject_GetItem(((pz_stand_in *)self)->target, key);
}

static int set_item(PyObject *self, PyObject *key, PyObject *value)
{
    PyObject *target = ((pz_stand_in *)self)->target;
    return value ? PyObject_SetItem(target, key, value) : PyObject_DelItem(target, key);
}

static PyMethodDef body_methods[] = {{"close", close_body, METH_NOARGS, NULL}, {0}};

static PyTypeObject body_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Body",
    .tp_base = &pz_stand_in_type,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = get_item, .mp_ass_subscript = set_item},
    .tp_iter = iterate_body,
    .tp_iternext = next_chunk,
    .tp_methods = body_methods,
};

static PyTypeObject sized_body_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.SizedBody",
    .tp_base = &body_type,
    .tp_as_mapping = &(PyMappingMethods){.mp_length = length},
    .tp_iter = iterate_sized_body,
};

/* Returns a new reference, or NULL with an exception. */
static PyObject *watch_body(pz_request *request, PyObject *body)
{
    const PyTypeObject *type = Py_TYPE(body);
    bool is_sized = (type->tp_as_sequence && type->tp_as_sequence->sq_length) ||
                    (type->tp_as_mapping && type->tp_as_mapping->mp_length);
    pz_stand_in *watched = pz_stand_in_new(is_sized ? &sized_body_type : &body_type, request, body);
    if (watched)
        watched->closes_response = true;
    return (PyObject *)watched;
}

/* ---- Files ---- */

static bool is_wrapped_file(PyObject *body, PyObject *environment)
{
    PyObject *wrapper = pz_item_of(environment, strings.file_wrapper);
    if (!wrapper)
        return false;
    if (PyType_Check(wrapper))
        return PyObject_TypeCheck(body, (PyTypeObject *)wrapper);
    /* uWSGI's wrapper is a function that returns the file itself. */
    return PyObject_HasAttrString(body, "fileno");
}

static PyObject *call_close(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_stand_in *close = (pz_stand_in *)self;
    end_at_close(close->request, false);
    if (close->target == Py_None)
        Py_RETURN_NONE;
    return PyObject_Vectorcall(close->target, args, count, keys);
}

/* The server uses sendfile() only if it gets its own object back, so just close() is replaced. If
 * the object does not allow that, nothing will show when the file has been sent. */
static void watch_file(pz_request *request, PyObject *file)
{
    PyObject *close = pz_optional_attribute(file, strings.close);
    PyObject *watched = pz_stand_in_for_function(request, close ? close : Py_None, call_close);
    if (watched && PyObject_SetAttr(file, strings.close, watched) == 0) {
        ((pz_stand_in *)watched)->closes_response = true;
    } else {
        pz_discard_error();
        pz_request_end(request, NULL);
    }
    Py_XDECREF(watched);
    Py_XDECREF(close);
}

/* ---- The call of the application ---- */

static PyObject *serve_request(pz_request *request, PyObject *application, PyObject *environment,
                               PyObject *start_response)
{
    PyObject *args[] = {environment,
                        pz_stand_in_for_function(request, start_response, call_start_response)};
    PyObject *body = args[1] ? PyObject_Vectorcall(application, args, pz_length(args), NULL) : NULL;
    Py_XDECREF(args[1]);
    request->is_in_application = false;
    if (body && is_wrapped_file(body, environment))
        watch_file(request, body);
    else if (body)
        Py_SETREF(body, watch_body(request, body));
    if (!body)
        pz_request_end(request, PyErr_Occurred());
    return body;
}

static PyObject *serve_wsgi(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 5)
        return PyErr_Format(PyExc_TypeError, "serve_wsgi() takes 5 arguments");
    PyObject *application = args[0], *environment = args[1], *start_response = args[2];
    PyObject *describe = args[3], *find_route = args[4];

    pz_request *request = pz_request_of_outer_layer();
    bool is_outermost = !request && PyDict_Check(environment) && !pz_request_can_be_skipped();
    if (is_outermost) {
        request = pz_request_begin(&(struct pz_arrival){
            .method = pz_protocol_text(pz_item_of(environment, strings.method)),
            .request_id = pz_protocol_text(pz_item_of(environment, strings.request_id)),
            .traceparent = pz_protocol_text(pz_item_of(environment, strings.traceparent)),
            .connection = environment,
            .describe = describe,
        });
    }
    if (request)
        pz_request_find_route_with(request, find_route, environment);
    PyObject *body = request && is_outermost
                         ? serve_request(request, application, environment, start_response)
                         : PyObject_Vectorcall(application, args + 1, 2, NULL);
    Py_XDECREF(request);
    return body;
}

bool pz_add_wsgi(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"serve_wsgi", PZ_AS_METHOD(serve_wsgi), METH_FASTCALL, NULL},
        {0},
    };
    strings.method = PyUnicode_InternFromString("REQUEST_METHOD");
    strings.request_id = PyUnicode_InternFromString("HTTP_X_REQUEST_ID");
    strings.traceparent = PyUnicode_InternFromString("HTTP_TRACEPARENT");
    strings.file_wrapper = PyUnicode_InternFromString("wsgi.file_wrapper");
    strings.close = PyUnicode_InternFromString("close");
    if (PyErr_Occurred() || !pz_stand_ins_ready() || PyType_Ready(&sized_body_type) < 0)
        return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
