/* Begins and ends the steps of asyncio tasks and of jobs, and links new tasks to their spawners. */

#include "python/marks/task_hooks.h"

#include "allocations/own.h"
#include "python/marks/asyncio_tasks.h"
#include "python/marks/execution_context.h"
#include "python/marks/greenlet_tracer.h"
#include "python/marks/greenlets.h"
#include "python/marks/hook.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/request.h"
#include "python/marks/tasks.h"
#include "python/marks/unseen_coroutines.h"
#include "support/system.h"

/* These attributes lead from an asyncio.Handle to its task. */
enum name { CALLBACK, SELF };
static const char *const spellings[] = {[CALLBACK] = "_callback", [SELF] = "__self__"};
static PyObject *names[pz_length(spellings)];

/* ---- Links ---- */

/* A quick test that writes nothing, and is false only if a new task would have no spawner. */
static bool may_have_spawner(void)
{
    const struct pz_task_step *step = pz_current_task_step;
    if (pz_private_has_open_calls() || (step && step->state && step->state->task.record.spawner))
        return true;
    /* The calls of a coroutine whose steps are unseen come back only when it is found running. */
    bool steps_are_seen = pz_is_in_task_step() && step->kind != PZ_NOTICED_STEP;
    return !steps_are_seen && pz_outermost_coroutine(pz_frame(pz_thread_state()));
}

/* As it takes a response's last message, a server may start the connection's next request. */
static bool is_spawned_by_server(void)
{
    pz_request *request = pz_open_request();
    bool is_server_s = request && request->is_sending_last;
    Py_XDECREF(request);
    return is_server_s;
}

/* Returns the state for a task that is being spawned, or NULL if it has no spawner. */
static pz_task_state *new_linked_state(void)
{
    if (!may_have_spawner() || is_spawned_by_server())
        return NULL;
    pz_ensure_context_synced(pz_thread_state());
    pz_task_state *state = pz_task_state_new();
    if (state && !pz_link_task(state))
        Py_CLEAR(state);
    if (state)
        state->request = (PyObject *)pz_open_request();
    return state;
}

static bool is_in_file(const pz_py_frame *frame, const char *path_end)
{
    PyObject *file = pz_code_file(pz_frame_code(frame));
    const char *path = PyUnicode_AsUTF8(file);
    size_t length = path ? strlen(path) : 0, end_length = strlen(path_end);
    bool is_in = length >= end_length && strcmp(path + length - end_length, path_end) == 0;
    Py_DECREF(file);
    pz_discard_error();
    return is_in;
}

/* Whether gevent is starting a greenlet that stands in for a thread, or that looks after a pool. */
static bool is_starting_thread(void)
{
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    /* There are frames in this file only if gevent is not compiled. */
    while (frame && is_in_file(frame, "/gevent/greenlet.py"))
        frame = pz_caller(frame);
    return frame &&
           (is_in_file(frame, "/gevent/thread.py") || is_in_file(frame, "/gevent/threadpool.py"));
}

/* gevent calls this as it starts each greenlet. */
static PyObject *link_greenlet(PyObject *Py_UNUSED(module), PyObject *greenlet)
{
    PZ_OWN_ALLOCATIONS;
    pz_task_state *state = may_have_spawner() && !is_starting_thread() ? new_linked_state() : NULL;
    if (state) {
        pz_give_greenlet_state(greenlet, state);
        Py_DECREF(state);
    }
    Py_RETURN_NONE;
}

/* ---- Steps that were running before the hooks ---- */

/* Ends any step that no hook will end. With `sees_callbacks`, nothing can have run since it did. */
static void end_unhooked_step(bool sees_callbacks)
{
    pz_end_noticed_step();
    struct pz_task_step *step = pz_current_task_step;
    if (pz_likely(!step || step->kind != PZ_ADOPTED_STEP))
        return;
    /* uvloop leaves the contexts of that step and of its round of callbacks, and enters that of the
     * reader which ends the step. Any callback in between has changed the version further. */
    enum { CHANGES_UNTIL_READER = 3 };
    uint64_t changes = pz_context_version(pz_thread_state()) - step->version;
    bool is_prompt = sees_callbacks || changes <= CHANGES_UNTIL_READER;
    pz_end_task_step(step, is_prompt ? PZ_AWAITS : PZ_UNSEEN);
}

static PyObject *adopt_step(PyObject *Py_UNUSED(module), PyObject *task)
{
    end_unhooked_step(false);
    if (task == Py_None || pz_is_in_task_step())
        Py_RETURN_NONE;
    struct pz_task_step *step =
        pz_begin_task_step(PZ_ADOPTED_STEP, Py_NewRef(task), pz_task_state_find(task));
    if (step) {
        step->version = pz_context_version(pz_thread_state());
        pz_private_set_context(PZ_NO_CONTEXT_VERSION);
    }
    Py_RETURN_NONE;
}

/* ---- Event loops ---- */

/* Returns a new reference to the task whose step `callback` runs, or NULL for any other callback.
 * asyncio schedules a task's steps as bound methods of the task. The hook has the types of tasks.
 */
static PyObject *task_of(PyObject *hook, PyObject *callback)
{
    PyObject *owner = pz_optional_attribute(callback, names[SELF]);
    if (!owner)
        return NULL;
    PyObject *types = ((pz_hook *)hook)->data;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(types); at++)
        if (PyObject_TypeCheck(owner, (PyTypeObject *)PyTuple_GET_ITEM(types, at)))
            return owner;
    Py_DECREF(owner);
    return NULL;
}

/* Calls the original as a step of `task`, which is NULL for a plain callback. `version` is the
 * context version at which the callback will start. */
static PyObject *run_as_step(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys,
                             PyObject *task, uint64_t version)
{
    /* If another library has kept an earlier recording's hook in place, each step is seen twice. */
    if (task && pz_current_task_step && pz_current_task_step->task == task)
        return pz_call_original(hook, args, count, keys);
    struct pz_task_step *step =
        pz_begin_task_step(PZ_LOOP_STEP, Py_XNewRef(task), task ? pz_task_state_find(task) : NULL);
    if (step)
        step->version = version;
    /* A range may begin without the GIL, when it is too late to tell the recorder of the step. */
    if (step && task && pz_load(&pz_private_reception()->hooks))
        pz_enter_task_step();
    PyObject *result = pz_call_original(hook, args, count, keys);
    /* The step's greenlet is evidently running again, though no switch to it has been seen. */
    if (step && step->parked_in)
        pz_sync_context(pz_thread_state());
    pz_end_task_step(step, PZ_AWAITS);
    return result;
}

/* Replaces Handle._run, which enters the callback's context. */
static PyObject *run_handle(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    end_unhooked_step(true);
    PyObject *callback =
        PyVectorcall_NARGS(count) ? pz_optional_attribute(args[0], names[CALLBACK]) : NULL;
    PyObject *task = callback ? task_of(hook, callback) : NULL;
    Py_XDECREF(callback);

    PyThreadState *thread = pz_thread_state();
    bool was_unchanged = pz_context_is_unchanged(thread);
    PyObject *result = run_as_step(hook, args, count, keys, task, pz_context_version(thread) + 1);
    if (was_unchanged)
        pz_accept_context_version(thread);
    Py_XDECREF(task);
    return result;
}

/* Stands in for the callback that runs a step, in a loop whose handles cannot be hooked. */
static PyObject *run_callback(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    end_unhooked_step(false);
    return run_as_step(hook, args, count, keys, ((pz_hook *)hook)->data,
                       pz_context_version(pz_thread_state()));
}

/* Whether call_soon() has been given what may be a task's first step, outside create_task(). Only a
 * step takes no argument and is not one of the task's public methods. */
static bool may_start_task(PyObject *const *args, size_t count)
{
    if (PyVectorcall_NARGS(count) != 2 || PyCFunction_Check(args[1]))
        return false;
    return !pz_current_task_step || pz_current_task_step->kind != PZ_SPAWN_STEP;
}

/* A task that is made by asyncio.Task() is first seen as it schedules its first step. */
static void link_if_new(PyObject *task)
{
    pz_task_state *state = pz_task_state_find(task);
    if (!state && may_have_spawner() && pz_asyncio_task_is_new(task)) {
        state = new_linked_state();
        if (state)
            pz_task_state_attach(task, state);
    }
    Py_XDECREF(state);
}

/* Replaces call_soon in the standard loop. */
static PyObject *schedule(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    PyObject *task = may_start_task(args, count) ? task_of(hook, args[1]) : NULL;
    if (task) {
        link_if_new(task);
        Py_DECREF(task);
    }
    return pz_call_original(hook, args, count, keys);
}

/* Replaces call_soon in a loop whose handles cannot be hooked. */
static PyObject *schedule_step(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    PyObject *task = PyVectorcall_NARGS(count) >= 2 ? task_of(hook, args[1]) : NULL;
    if (!task)
        return pz_call_original(hook, args, count, keys);
    if (may_start_task(args, count))
        link_if_new(task);
    PyObject *result = pz_call_with_hooked_argument(hook, args, count, keys, run_callback, task);
    Py_DECREF(task);
    return result;
}

/* Replaces create_task. */
static PyObject *spawn(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_task_state *state = pz_task_state_new();
    if (!state)
        return pz_call_original(hook, args, count, keys);
    /* Without this, a collection's zone would sync inside the new step, as if the task had run. */
    pz_ensure_context_synced(pz_thread_state());
    if (!is_spawned_by_server())
        pz_link_task(state);
    struct pz_task_step *step =
        pz_begin_task_step(PZ_SPAWN_STEP, NULL, (pz_task_state *)Py_NewRef(state));
    PyObject *task = pz_call_original(hook, args, count, keys);
    /* Any other task is given a state only if it comes to a probe. */
    if (task && (state->task.record.spawner || (step && step->entered)))
        pz_task_state_attach(task, state);
    if (step)
        step->task = Py_XNewRef(task);
    /* An eager task may get its name only after its first step, so ask again at the next. */
    state->named = false;
    pz_end_task_step(step, PZ_AWAITS);
    Py_DECREF(state);
    return task;
}

/* ---- Jobs ---- */

/* Stands in for a callable that has been handed to another thread. */
static PyObject *run_job(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    /* A state can be in only one step, so any further call is an ordinary one. */
    PyObject *state = __atomic_exchange_n(&((pz_hook *)hook)->data, NULL, __ATOMIC_ACQ_REL);
    if (!state)
        return pz_call_original(hook, args, count, keys);
    pz_ensure_context_synced(pz_thread_state());
    pz_leave_coroutine();
    struct pz_task_step *step = pz_begin_task_step(PZ_JOB_STEP, NULL, (pz_task_state *)state);
    pz_private_set_context(PZ_NO_CONTEXT_VERSION);
    PyObject *result = pz_call_original(hook, args, count, keys);

    /* This notices any switch of greenlets that has gone unseen. */
    pz_ensure_context_synced(pz_thread_state());
    pz_leave_coroutine();
    pz_finish_task(step, PZ_OK);
    pz_end_task_step(step, PZ_AWAITS);
    pz_private_set_context(PZ_NO_CONTEXT_VERSION);
    return result;
}

/* Calls the original, and has its callable run as a job with this state, if there is one. It takes
 * over the reference. */
static PyObject *hand_over(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys,
                           pz_task_state *state)
{
    if (!state)
        return pz_call_original(hook, args, count, keys);
    PyObject *result =
        pz_call_with_hooked_argument(hook, args, count, keys, run_job, (PyObject *)state);
    Py_DECREF(state);
    return result;
}

static bool is_given_callable(PyObject *const *args, size_t count)
{
    return PyVectorcall_NARGS(count) >= 2 && PyCallable_Check(args[1]);
}

/* This subclass of ThreadPoolExecutor sends its callables to other interpreters. */
static bool is_interpreter_pool(PyObject *pool)
{
    for (const PyTypeObject *type = Py_TYPE(pool); type; type = type->tp_base)
        if (strcmp(type->tp_name, "InterpreterPoolExecutor") == 0)
            return true;
    return false;
}

/* Replaces the method by which a thread pool takes a job. */
static PyObject *submit(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_task_state *state = is_given_callable(args, count) ? new_linked_state() : NULL;
    if (state && is_interpreter_pool(args[0]))
        Py_CLEAR(state);
    if (state)
        state->submitted_ns = pz_system_monotonic_ns();
    return hand_over(hook, args, count, keys, state);
}

/* Replaces call_soon_threadsafe, by which a thread starts tasks in another's loop. The callback is
 * linked, so that those tasks are, but it is too slight a thing to have a task call. */
static PyObject *post(PyObject *hook, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_task_state *state = is_given_callable(args, count) ? new_linked_state() : NULL;
    if (state)
        state->task_call = PZ_NO_TASK_CALL;
    return hand_over(hook, args, count, keys, state);
}

/* ---- Making the hooks ---- */

static PyObject *hook_with_task_types(vectorcallfunc call, PyObject *args)
{
    PyObject *original, *task_types;
    if (!PyArg_ParseTuple(args, "OO!", &original, &PyTuple_Type, &task_types))
        return NULL;
    return pz_hook_new(call, original, task_types);
}

static PyObject *handle_hook(PyObject *Py_UNUSED(module), PyObject *args)
{
    return hook_with_task_types(run_handle, args);
}

static PyObject *schedule_hook(PyObject *Py_UNUSED(module), PyObject *args)
{
    return hook_with_task_types(schedule, args);
}

static PyObject *step_hook(PyObject *Py_UNUSED(module), PyObject *args)
{
    return hook_with_task_types(schedule_step, args);
}

static PyObject *spawn_hook(PyObject *Py_UNUSED(module), PyObject *original)
{
    return pz_hook_new(spawn, original, NULL);
}

static PyObject *submit_hook(PyObject *Py_UNUSED(module), PyObject *original)
{
    return pz_hook_new(submit, original, NULL);
}

static PyObject *post_hook(PyObject *Py_UNUSED(module), PyObject *original)
{
    return pz_hook_new(post, original, NULL);
}

bool pz_add_task_hooks(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"handle_hook", handle_hook, METH_VARARGS, NULL},
        {"schedule_hook", schedule_hook, METH_VARARGS, NULL},
        {"step_hook", step_hook, METH_VARARGS, NULL},
        {"spawn_hook", spawn_hook, METH_O, NULL},
        {"submit_hook", submit_hook, METH_O, NULL},
        {"post_hook", post_hook, METH_O, NULL},
        {"adopt_step", adopt_step, METH_O, NULL},
        {"link_greenlet", link_greenlet, METH_O, NULL},
        {"trace_greenlets", pz_py_trace_greenlets, METH_O, NULL},
        {0},
    };
    if (!pz_intern_all(names, spellings, pz_length(spellings)) || !pz_hook_type_ready())
        return false;
    if (!pz_task_states_ready() || !pz_asyncio_tasks_ready())
        return false;
    if (!pz_greenlet_tracer_ready() || !pz_greenlets_ready())
        return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
