/* Begins, tags and ends calls through handles. The recorder can tag and time only a thread's
 * innermost call, so a call that is elsewhere is first brought to the top of the stack. */

#include "python/marks/call_handle.h"

#include <pthread.h>

#include "python/compatibility.h"
#include "python/marks/own_memory.h"
#include "python/marks/tasks.h"
#include "python/marks/unseen_coroutines.h"
#include "support/vector.h"

struct pz_call_handle {
    PyObject_HEAD
    pz_zone_object *zone;
    pthread_t thread;           /* on which it began */
    pz_task_state *task;        /* in which it began, or NULL */
    struct pz_vector late_tags; /* pz_held_value; the object's critical section guards it */
    struct pz_suspended aside;  /* It belongs to whoever clears `is_aside`. */
    bool is_aside, has_ended;
};

static PyTypeObject handle_type;

/* Ends come in any order, which is no mistake of the program's, so the key is a resumable one. */
static uint64_t key_of(const pz_call_handle *handle)
{
    return (uintptr_t)handle | PZ_KEY_RESUMABLE;
}

/* The task with which a call that is open now would wait, or NULL. That of a coroutine which is in
 * no asyncio task waits elsewhere, even in a greenlet or a job. */
static pz_task_state *running_task(void)
{
    if (pz_entered_coroutine() && !pz_is_in_task_step())
        return NULL;
    const struct pz_task_step *step = pz_entered_task_step();
    return step ? step->state : NULL;
}

/* ---- The C interface ---- */

pz_call_handle *pz_call_handle_begin(pz_zone_object *zone)
{
    pz_call_handle *handle = pz_own_object(&handle_type);
    if (!handle)
        return NULL;
    handle->zone = (pz_zone_object *)Py_NewRef(zone);
    handle->thread = pthread_self();
    handle->late_tags = (struct pz_vector){0};
    handle->aside = (struct pz_suspended){0};
    handle->is_aside = handle->has_ended = false;

    PyThreadState *state = pz_thread_state();
    pz_ensure_context_synced(state);
    bool may_await_unseen = !pz_is_in_task_step() && pz_outermost_coroutine(pz_frame(state));
    if (may_await_unseen)
        pz_private_set_context(PZ_NO_CONTEXT_VERSION);
    pz_zone_begin(zone, key_of(handle), state);
    if (may_await_unseen)
        pz_private_unwatch(key_of(handle), false);
    handle->task = (pz_task_state *)Py_XNewRef(running_task());
    return handle;
}

void pz_call_handle_tag(pz_call_handle *handle, struct pz_held_value tag)
{
    pz_ensure_context_synced(pz_thread_state());
    struct pz_held_value *kept = NULL;
    Py_BEGIN_CRITICAL_SECTION(handle);
    /* Once one tag is late, so are the rest, as the last value of a key must win. */
    if (!handle->late_tags.count && pz_private_is_innermost(key_of(handle)))
        pz_private_annotate(PZ_TAG, &tag.value);
    else if (!pz_load(&handle->has_ended))
        kept = pz_vector_push(&handle->late_tags, struct pz_held_value);
    if (kept)
        *kept = tag;
    Py_END_CRITICAL_SECTION();
    if (!kept)
        Py_XDECREF(tag.text_owner);
}

/* Puts the call on this thread's stack if it has been set aside, and returns whether it had. */
static bool take_from_aside(pz_call_handle *handle)
{
    if (!pz_load(&handle->is_aside) ||
        !__atomic_exchange_n(&handle->is_aside, false, __ATOMIC_ACQ_REL))
        return false;
    pz_private_resume(0, 0, &handle->aside);
    return true;
}

/* Makes the call the innermost, if it is this thread's. Any calls that were open inside it are then
 * in `inner`, from which the caller must resume them. */
static void bring_to_top(pz_call_handle *handle, struct pz_suspended *inner)
{
    uint64_t key = key_of(handle);
    if (pz_private_is_innermost(key) || !pthread_equal(handle->thread, pthread_self()))
        return;
    if (handle->task == running_task()) {
        pz_private_suspend(key, PZ_AWAITS, inner);
        pz_private_resume_one(key, inner);
    } else if (handle->task) {
        struct pz_waiting_calls *waiting = &handle->task->waiting;
        pz_private_resume_one(key, &waiting->calls);
        if (!waiting->calls.count)
            pz_task_table_release(&waiting->hold);
    }
}

static void write_late_tags(pz_call_handle *handle)
{
    struct pz_vector tags;
    Py_BEGIN_CRITICAL_SECTION(handle);
    tags = handle->late_tags;
    handle->late_tags = (struct pz_vector){0};
    Py_END_CRITICAL_SECTION();

    bool is_innermost = pz_private_is_innermost(key_of(handle));
    for (size_t at = 0; at < tags.count; at++) {
        const struct pz_held_value *tag = &pz_vector_at(&tags, struct pz_held_value, at);
        if (is_innermost)
            pz_private_annotate(PZ_TAG, &tag->value);
        Py_XDECREF(tag->text_owner);
    }
    pz_vector_free(&tags);
}

void pz_call_handle_end(pz_call_handle *handle, PyObject *exception_type)
{
    if (__atomic_exchange_n(&handle->has_ended, true, __ATOMIC_ACQ_REL))
        return;
    PyThreadState *state = pz_thread_state();
    pz_ensure_context_synced(state);
    struct pz_suspended inner = {0};
    if (!take_from_aside(handle))
        bring_to_top(handle, &inner);
    write_late_tags(handle);
    if (exception_type == Py_None)
        pz_sync_and_end(handle->zone->id, key_of(handle), state);
    else
        pz_zone_fail(handle->zone, key_of(handle), exception_type);
    if (inner.calls) {
        pz_private_resume(0, 0, &inner);
        pz_private_abandon(&inner);
    }
    Py_CLEAR(handle->task);
}

bool pz_call_handle_is_innermost(const pz_call_handle *handle)
{
    pz_ensure_context_synced(pz_thread_state());
    return pz_private_is_innermost(key_of(handle));
}

bool pz_call_handle_is_within_reach(const pz_call_handle *handle)
{
    if (!pthread_equal(handle->thread, pthread_self()))
        return false;
    return handle->task || pz_call_handle_is_innermost(handle);
}

bool pz_call_handle_set_aside(pz_call_handle *handle)
{
    if (!pz_call_handle_is_innermost(handle))
        return false;
    pz_private_suspend(key_of(handle), PZ_YIELDS, &handle->aside);
    __atomic_store_n(&handle->is_aside, true, __ATOMIC_RELEASE);
    return true;
}

bool pz_call_handle_bring_back(pz_call_handle *handle)
{
    pz_ensure_context_synced(pz_thread_state());
    bool is_at_home =
        pthread_equal(handle->thread, pthread_self()) && handle->task == running_task();
    return is_at_home && take_from_aside(handle);
}

bool pz_call_handle_is_aside(const pz_call_handle *handle) { return pz_load(&handle->is_aside); }

bool pz_call_handle_has_ended(const pz_call_handle *handle) { return pz_load(&handle->has_ended); }

bool pz_is_call_handle(PyObject *object) { return Py_IS_TYPE(object, &handle_type); }

/* ---- The Python interface ---- */

/* Sets a vectorcall's keywords as tags, but for those that are None. Returns false with an
 * exception. */
static bool tag_with_keywords(pz_call_handle *handle, PyObject *const *values, PyObject *keys)
{
    for (Py_ssize_t at = 0; keys && at < PyTuple_GET_SIZE(keys); at++) {
        if (values[at] == Py_None)
            continue;
        struct pz_held_value held;
        if (!pz_hold_value(&held, PyTuple_GET_ITEM(keys, at), values[at], "tag"))
            return false;
        pz_call_handle_tag(handle, held);
    }
    return true;
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                       PyObject *keys)
{
    if (count != 1 || !Py_IS_TYPE(args[0], &pz_zone_type))
        return PyErr_Format(PyExc_TypeError, "begin() takes one zone, and then tags");
    pz_call_handle *handle = pz_call_handle_begin((pz_zone_object *)args[0]);
    if (handle && !tag_with_keywords(handle, args + count, keys))
        Py_CLEAR(handle);
    return (PyObject *)handle;
}

static PyObject *tag(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
    if (count)
        return PyErr_Format(PyExc_TypeError, "tag() takes keywords only");
    return tag_with_keywords((pz_call_handle *)self, args, keys) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *end(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
    if (count > 1)
        return PyErr_Format(PyExc_TypeError, "end() takes the type of an exception, and then tags");
    if (!tag_with_keywords((pz_call_handle *)self, args + count, keys))
        return NULL;
    pz_call_handle_end((pz_call_handle *)self, count ? args[0] : Py_None);
    Py_RETURN_NONE;
}

static void dealloc(PyObject *self)
{
    pz_call_handle *handle = (pz_call_handle *)self;
    pz_call_handle_end(handle, PyExc_GeneratorExit);
    if (handle->aside.calls)
        pz_private_abandon(&handle->aside);
    Py_DECREF(handle->zone);
    PyObject_Free(self);
}

static PyMethodDef methods[] = {
    {"tag", PZ_AS_METHOD(tag), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"end", PZ_AS_METHOD(end), METH_FASTCALL | METH_KEYWORDS, NULL},
    {0},
};

static PyTypeObject handle_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.CallHandle",
    .tp_basicsize = sizeof(pz_call_handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
};

bool pz_add_call_handles(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"begin", PZ_AS_METHOD(begin), METH_FASTCALL | METH_KEYWORDS, NULL},
        {0},
    };
    if (PyModule_AddType(module, &handle_type) < 0)
        return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
