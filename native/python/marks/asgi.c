/* The stand-ins for send() and receive(), and for what those return.
 *
 * A request ends once the server has taken its last message, though the application may run on.
 * The application itself is awaited in Python, as the sampler cannot follow an await through C.
 */

#include "python/marks/asgi.h"

#include "python/compatibility.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/stand_in.h"

static struct {
    PyObject *type, *method, *headers, *status, *body, *more_body, *trailers, *more_trailers;
    PyObject *disconnected;
} strings;

static bool has_flag(PyObject *message, PyObject *key)
{
    PyObject *flag = pz_item_of(message, key);
    int is_set = flag ? PyObject_IsTrue(flag) : false;
    if (is_set < 0)
        pz_discard_error();
    return is_set > 0;
}

/* ---- Hang-ups ---- */

/* A server also reports a disconnection once the response is complete, and a client that knows the
 * body's length may close before the application has said so. Neither is a hang-up. */
static void notice_disconnection(pz_request *request)
{
    if (!pz_request_is_answered(request))
        request->has_hung_up = true;
}

/* uvicorn drops what is sent to a client that has gone, and tells only an application that calls
 * receive(). Its send() is a method of the object that knows. */
static bool has_server_lost_client(PyObject *send)
{
    if (!PyMethod_Check(send))
        return false;
    PyObject *flag = pz_optional_attribute(PyMethod_GET_SELF(send), strings.disconnected);
    bool is_lost = flag == Py_True;
    Py_XDECREF(flag);
    return is_lost;
}

/* ---- Awaiting the server ---- */

typedef struct {
    pz_stand_in stand_in;
    bool is_last;          /* of the messages that are sent */
    Py_ssize_t body_bytes; /* in the message that is sent */
    PyObject *send;        /* the server's, or NULL if this is receiving */
} server_call;

static void after_receiving(pz_request *request, PyObject *message)
{
    struct pz_text type = pz_protocol_text(pz_item_of(message, strings.type));
    bool is_gone =
        pz_text_equals(type, "http.disconnect") || pz_text_equals(type, "websocket.disconnect");
    if (is_gone && request->is_in_application)
        notice_disconnection(request);
}

static void after_sending(const server_call *call)
{
    pz_request *request = call->stand_in.request;
    if ((call->body_bytes || call->is_last) && has_server_lost_client(call->send))
        notice_disconnection(request);
    request->body_bytes += call->body_bytes;
    if (!call->is_last)
        return;
    request->has_sent_all = true;
    /* Otherwise the request's own task ends it, as the application returns. */
    if (pz_call_handle_is_within_reach(request->call))
        pz_request_end(request, NULL);
}

/* `result` is NULL if an exception is pending. */
static void finish(const server_call *call, PyObject *result)
{
    pz_request *request = call->stand_in.request;
    if (call->is_last)
        request->is_sending_last = false;
    if (!result && pz_is_disconnection(PyErr_Occurred()))
        request->has_hung_up = true;
    else if (result && !call->send)
        after_receiving(request, result);
    else if (result)
        after_sending(call);
}

static PySendResult step(PyObject *self, PyObject *value, PyObject **result)
{
    const server_call *call = (server_call *)self;
    PySendResult outcome = PyIter_Send(call->stand_in.iterator, value, result);
    if (outcome != PYGEN_NEXT)
        finish(call, *result);
    return outcome;
}

/* Takes what a method of the iterator has returned, which is NULL if it has finished. */
static PyObject *after_method(const server_call *call, PyObject *yielded)
{
    if (yielded)
        return yielded;
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) {
        finish(call, NULL);
        return NULL;
    }
    PyObject *type, *stop, *traceback;
    PyErr_Fetch(&type, &stop, &traceback);
    PyErr_NormalizeException(&type, &stop, &traceback);
    if (PyObject_TypeCheck(stop, (PyTypeObject *)PyExc_StopIteration))
        finish(call, ((PyStopIterationObject *)stop)->value);
    PyErr_Restore(type, stop, traceback);
    return NULL;
}

static PyObject *send_method(PyObject *self, PyObject *value)
{
    const server_call *call = (server_call *)self;
    return after_method(call, PyObject_CallMethod(call->stand_in.iterator, "send", "(O)", value));
}

static PyObject *next(PyObject *self)
{
    const server_call *call = (server_call *)self;
    if (PyCoro_CheckExact(call->stand_in.iterator))
        return send_method(self, Py_None);
    return after_method(call, PyObject_CallMethod(call->stand_in.iterator, "__next__", NULL));
}

static PyObject *throw_method(PyObject *self, PyObject *args)
{
    const server_call *call = (server_call *)self;
    /* From Python 3.12 a coroutine warns of the form with a type before the exception. */
    bool has_instance =
        PyTuple_GET_SIZE(args) > 1 && PyExceptionInstance_Check(PyTuple_GET_ITEM(args, 1));
    PyObject *iterator = call->stand_in.iterator;
    return after_method(
        call, has_instance ? PyObject_CallMethod(iterator, "throw", "O", PyTuple_GET_ITEM(args, 1))
                           : PyObject_CallMethod(iterator, "throw", "O", args));
}

static PyObject *close_method(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    PyObject *iterator = ((pz_stand_in *)self)->iterator;
    if (!PyObject_HasAttrString(iterator, "close"))
        Py_RETURN_NONE;
    return PyObject_CallMethod(iterator, "close", NULL);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((server_call *)self)->send);
    return pz_stand_in_type.tp_traverse(self, visit, arg);
}

static void dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((server_call *)self)->send);
    pz_stand_in_type.tp_dealloc(self);
}

/* With these methods it is a collections.abc.Coroutine, so a task can be made of it. */
static PyMethodDef server_call_methods[] = {
    {"send", send_method, METH_O, NULL},
    {"throw", throw_method, METH_VARARGS, NULL},
    {"close", close_method, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject server_call_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.ServerCall",
    .tp_base = &pz_stand_in_type,
    .tp_basicsize = sizeof(server_call),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_as_async = &(PyAsyncMethods){.am_await = PyObject_SelfIter, .am_send = step},
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next,
    .tp_methods = server_call_methods,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
};

/* Calls the server's function. Returns a server_call for what that returns, or NULL with an
 * exception. */
static server_call *call_server(pz_stand_in *function, PyObject *const *args, size_t count,
                                PyObject *keys)
{
    PyObject *awaitable = PyObject_Vectorcall(function->target, args, count, keys);
    if (!awaitable)
        return NULL;
    bool is_own_iterator = PyCoro_CheckExact(awaitable) || PyGen_CheckExact(awaitable);
    PyObject *iterator =
        is_own_iterator ? Py_NewRef(awaitable) : PyObject_CallMethod(awaitable, "__await__", NULL);
    pz_stand_in *call =
        iterator ? pz_stand_in_new(&server_call_type, function->request, iterator) : NULL;
    if (call)
        call->iterator = Py_NewRef(iterator);
    Py_XDECREF(iterator);
    Py_DECREF(awaitable);
    return (server_call *)call;
}

/* ---- send() and receive() ---- */

static PyObject *call_receive(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    return (PyObject *)call_server((pz_stand_in *)self, args, count, keys);
}

static void start_response(pz_request *request, PyObject *message)
{
    PyObject *number = pz_item_of(message, strings.status);
    int overflow;
    long status = number && PyLong_Check(number) ? PyLong_AsLongAndOverflow(number, &overflow) : 0;
    pz_request_respond(request, (int)status, pz_item_of(message, strings.headers));
    request->has_trailers = has_flag(message, strings.trailers);
}

/* Notes what the message says of the response, and returns whether it is the last. */
static bool read_message(pz_request *request, PyObject *message)
{
    struct pz_text type = pz_protocol_text(pz_item_of(message, strings.type));
    if (pz_text_equals(type, "http.response.start") ||
        pz_text_equals(type, "websocket.http.response.start")) {
        start_response(request, message);
        return false;
    }
    if (pz_text_equals(type, "http.response.body") ||
        pz_text_equals(type, "http.response.zerocopysend") ||
        pz_text_equals(type, "websocket.http.response.body"))
        return !has_flag(message, strings.more_body) && !request->has_trailers;
    if (pz_text_equals(type, "http.response.pathsend"))
        return !request->has_trailers;
    if (pz_text_equals(type, "http.response.trailers"))
        return !has_flag(message, strings.more_trailers);
    if (pz_text_equals(type, "websocket.accept"))
        pz_request_respond(request, PZ_HTTP_SWITCHING_PROTOCOLS, NULL);
    if (!pz_text_equals(type, "websocket.close"))
        return false;
    if (!request->status)
        pz_request_respond(request, PZ_HTTP_FORBIDDEN, NULL);
    return true;
}

static PyObject *call_send(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_stand_in *send = (pz_stand_in *)self;
    server_call *call = call_server(send, args, count, keys);
    if (!call || (!PyVectorcall_NARGS(count) && !(keys && PyTuple_GET_SIZE(keys))))
        return (PyObject *)call;
    PyObject *body = pz_item_of(args[0], strings.body);
    call->send = Py_NewRef(send->target);
    call->body_bytes = body && PyBytes_Check(body) ? PyBytes_GET_SIZE(body) : 0;
    call->is_last = read_message(send->request, args[0]);
    /* The server may begin the connection's next request in this very context. */
    if (call->is_last) {
        send->request->is_in_application = false;
        send->request->is_sending_last = true;
    }
    return (PyObject *)call;
}

/* ---- Beginning and ending ---- */

/* Returns a new reference, or NULL if the scope is not a request's. */
static pz_request *begin_request(PyObject *scope, PyObject *describe)
{
    struct pz_arrival arrival = {.connection = scope, .describe = describe};
    struct pz_text type = pz_protocol_text(pz_item_of(scope, strings.type));
    if (pz_text_equals(type, "http"))
        arrival.method = pz_protocol_text(pz_item_of(scope, strings.method));
    else if (pz_text_equals(type, "websocket"))
        arrival.method = (struct pz_text){"GET", strlen("GET")};
    else
        return NULL;

    PyObject *headers = pz_item_of(scope, strings.headers);
    struct pz_text name;
    PyObject *value;
    for (Py_ssize_t at = 0; pz_header_at(headers, at, &name, &value); at++) {
        if (pz_is_header(name, "x-request-id"))
            arrival.request_id = pz_protocol_text(value);
        else if (pz_is_header(name, "traceparent"))
            arrival.traceparent = pz_protocol_text(value);
    }
    return pz_request_begin(&arrival);
}

/* Returns what begin_asgi() gives the outermost layer, or NULL with an exception. */
static PyObject *with_stand_ins(pz_request *request, PyObject *receive, PyObject *send)
{
    PyObject *our_receive = pz_stand_in_for_function(request, receive, call_receive);
    PyObject *our_send = our_receive ? pz_stand_in_for_function(request, send, call_send) : NULL;
    PyObject *result = our_send ? PyTuple_Pack(3, request, our_receive, our_send) : NULL;
    Py_XDECREF(our_receive);
    Py_XDECREF(our_send);
    return result;
}

static PyObject *begin_asgi(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 5)
        return PyErr_Format(PyExc_TypeError, "begin_asgi() takes 5 arguments");
    PyObject *scope = args[0], *receive = args[1], *send = args[2];
    PyObject *describe = args[3], *find_route = args[4];

    pz_request *outer = pz_request_of_outer_layer();
    pz_request *request = outer;
    if (!outer && !pz_request_can_be_skipped())
        request = begin_request(scope, describe);
    if (request)
        pz_request_find_route_with(request, find_route, scope);
    PyObject *result = request && !outer ? with_stand_ins(request, receive, send)
                                         : PyTuple_Pack(3, Py_None, receive, send);
    Py_XDECREF(request);
    return result;
}

static PyObject *end_asgi(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "end_asgi() takes 2 arguments");
    if (args[0] == Py_None)
        Py_RETURN_NONE;
    pz_request *request = (pz_request *)args[0];
    PyObject *raised = PyType_Check(args[1]) && !request->has_sent_all ? args[1] : NULL;
    /* To return before the last message is an error, unless the client has all that it needs. */
    if (!raised && request->is_in_application && request->status != PZ_HTTP_SWITCHING_PROTOCOLS &&
        !pz_request_is_answered(request))
        request->status = 0;
    pz_request_end(request, raised);
    Py_RETURN_NONE;
}

bool pz_add_asgi(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"begin_asgi", PZ_AS_METHOD(begin_asgi), METH_FASTCALL, NULL},
        {"end_asgi", PZ_AS_METHOD(end_asgi), METH_FASTCALL, NULL},
        {0},
    };
    strings.type = PyUnicode_InternFromString("type");
    strings.method = PyUnicode_InternFromString("method");
    strings.headers = PyUnicode_InternFromString("headers");
    strings.status = PyUnicode_InternFromString("status");
    strings.body = PyUnicode_InternFromString("body");
    strings.more_body = PyUnicode_InternFromString("more_body");
    strings.trailers = PyUnicode_InternFromString("trailers");
    strings.more_trailers = PyUnicode_InternFromString("more_trailers");
    strings.disconnected = PyUnicode_InternFromString("disconnected");
    if (PyErr_Occurred() || !pz_stand_ins_ready() || PyType_Ready(&server_call_type) < 0)
        return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
