/* Begins and ends the steps of asyncio tasks, from hooks around Handle._run and create_task. */

#include "python/marks/task_hooks.h"

#include "python/marks/execution_context.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"

/* The names of the attributes that lead from an asyncio.Handle to its task. */
static struct {
    PyObject *callback;
    PyObject *self;
} attribute_names;

/* ---- Steps ---- */

/* Makes a new step the thread's current one, and resumes the task's open calls. It takes over both
 * references, either of which may be NULL. Returns NULL if memory has run out. */
static struct pz_task_step *begin_step(PyObject *task, pz_task_state *state)
{
    struct pz_task_step *step = PyMem_Malloc(sizeof *step);
    if (!step) {
        Py_XDECREF(task);
        Py_XDECREF(state);
        return NULL;
    }
    *step = (struct pz_task_step){.outer = pz_current_task_step, .task = task, .state = state};
    pz_current_task_step = step;
    if (state && state->waiting.calls.count) {
        pz_task_table_release(&state->waiting.hold);
        pz_enter_task_step();
        pz_private_resume(0, 0, &state->waiting.calls);
    }
    return step;
}

/* Suspends the calls that the task leaves open, and frees the step, which may be NULL. */
static void end_step(struct pz_task_step *step)
{
    if (!step)
        return;
    /* With greenlets, the step that ends need not be the innermost. */
    struct pz_task_step **link = &pz_current_task_step;
    while (*link != step)
        link = &(*link)->outer;
    *link = step->outer;
    if (step->entered) {
        struct pz_waiting_calls *waiting = &step->state->waiting;
        pz_private_suspend_above(step->base, PZ_AWAITS, &waiting->calls);
        if (waiting->calls.count && !waiting->hold)
            waiting->hold = pz_task_table_hold(step->state->place, true);
        const struct pz_task_step *outer = pz_entered_task_step();
        pz_private_set_task(outer ? &outer->state->task : pz_context_task());
    }
    Py_XDECREF(step->task);
    Py_XDECREF(step->state);
    PyMem_Free(step);
}

static void end_adopted_step(void)
{
    if (pz_unlikely(pz_current_task_step && pz_current_task_step->adopted))
        end_step(pz_current_task_step);
}

PyObject *pz_py_adopt_step(PyObject *Py_UNUSED(module), PyObject *task)
{
    end_adopted_step();
    if (task == Py_None || pz_current_task_step)
        Py_RETURN_NONE;
    struct pz_task_step *step = begin_step(Py_NewRef(task), NULL);
    if (step) {
        step->adopted = true;
        pz_private_set_context(PZ_NO_CONTEXT_VERSION);
    }
    Py_RETURN_NONE;
}

/* ---- The two hooks ---- */

/* A method that wraps another, and adds no Python frame. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *original;
    PyObject *task_types; /* a tuple in the step hook, and NULL in the spawn hook */
} hook_object;

/* Returns a new reference to the task whose step `handle` runs, or NULL for any other callback.
 * asyncio schedules a task's steps as bound methods of the task. */
static PyObject *task_of(const hook_object *hook, PyObject *handle)
{
    PyObject *callback = pz_optional_attribute(handle, attribute_names.callback);
    if (!callback)
        return NULL;
    PyObject *owner = pz_optional_attribute(callback, attribute_names.self);
    Py_DECREF(callback);
    if (!owner)
        return NULL;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(hook->task_types); at++)
        if (PyObject_TypeCheck(owner, (PyTypeObject *)PyTuple_GET_ITEM(hook->task_types, at)))
            return owner;
    Py_DECREF(owner);
    return NULL;
}

/* Replaces Handle._run. */
static PyObject *run_step(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    hook_object *hook = (hook_object *)self;
    end_adopted_step();
    PyObject *task = PyVectorcall_NARGS(count) ? task_of(hook, args[0]) : NULL;
    PyThreadState *thread = pz_thread_state();
    bool was_unchanged = pz_context_is_unchanged(thread);

    struct pz_task_step *step = begin_step(task, task ? pz_task_state_find(task) : NULL);
    PyObject *result = PyObject_Vectorcall(hook->original, args, count, keys);
    end_step(step);
    if (was_unchanged)
        pz_accept_context_version(thread);
    return result;
}

/* Notes which call is spawning `task`. If the running task has no call open, the new one is linked
 * to the call that spawned the running one. */
static void link_to_spawner(struct pz_task *task)
{
    pz_ensure_context_synced(pz_thread_state());
    struct pz_mark here = pz_private_mark();
    const struct pz_task_step *step = pz_current_task_step;
    if (step && step->entered && here.call == step->base.call) {
        task->record.spawner = step->state->task.record.spawner;
        task->recording = step->state->task.recording;
    } else {
        task->record.spawner = here.call;
        task->recording = here.recording;
    }
}

/* Replaces create_task. Making a task counts as a step of it, since an eager one runs up to its
 * first await. */
static PyObject *spawn(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    pz_task_state *state = pz_task_state_new();
    if (!state)
        return NULL;
    link_to_spawner(&state->task);
    struct pz_task_step *step = begin_step(NULL, (pz_task_state *)Py_NewRef(state));
    PyObject *task = PyObject_Vectorcall(((hook_object *)self)->original, args, count, keys);
    if (task)
        pz_task_state_attach(task, state);
    /* An eager task may get its name only after its first step, so ask again at the next. */
    state->named = false;
    end_step(step);
    Py_DECREF(state);
    return task;
}

/* ---- The hooks' type ---- */

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/* A hook has the attributes of the method that it wraps, and that method as __wrapped__. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *original = ((hook_object *)self)->original;
    if (PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0)
        return Py_NewRef(original);
    return PyObject_GetAttr(original, name);
}

static void free_hook(PyObject *self)
{
    Py_DECREF(((hook_object *)self)->original);
    Py_XDECREF(((hook_object *)self)->task_types);
    PyObject_Free(self);
}

static PyTypeObject hook_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Hook",
    .tp_basicsize = sizeof(hook_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(hook_object, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind,
    .tp_getattro = get_attribute,
    .tp_dealloc = free_hook,
};

static PyObject *new_hook(vectorcallfunc call, PyObject *original, PyObject *task_types)
{
    hook_object *hook = PyObject_New(hook_object, &hook_type);
    if (hook) {
        hook->vectorcall = call;
        hook->original = Py_NewRef(original);
        hook->task_types = Py_XNewRef(task_types);
    }
    return (PyObject *)hook;
}

PyObject *pz_py_step_hook(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *original, *task_types;
    if (!PyArg_ParseTuple(args, "OO!", &original, &PyTuple_Type, &task_types))
        return NULL;
    return new_hook(run_step, original, task_types);
}

PyObject *pz_py_spawn_hook(PyObject *Py_UNUSED(module), PyObject *original)
{
    return new_hook(spawn, original, NULL);
}

bool pz_task_hooks_ready(void)
{
    attribute_names.callback = PyUnicode_InternFromString("_callback");
    if (!attribute_names.callback)
        return false;
    attribute_names.self = PyUnicode_InternFromString("__self__");
    if (!attribute_names.self)
        return false;
    return PyType_Ready(&hook_type) == 0;
}
