#include "python/marks/tasks.h"

#include "python/marks/execution_context.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/text.h"

/* What is kept for a task, as an attribute of it. */
typedef struct {
    PyObject_HEAD
    struct pz_task task;
    bool named;
    struct pz_suspended suspended;
} state_object;

/* Never on the C stack, which greenlets move. */
struct step {
    struct step *outer;
    PyObject *task;      /* NULL in a plain callback, or while the task is being made */
    state_object *state; /* a reference, once there is a need for one */
    struct pz_mark base;
    bool adopted; /* it began before the hooks did, and ends when the next one begins */
    bool entered; /* the recorder has been told of it */
};

static _Thread_local struct step *current_step;
static PyObject *state_name, *callback_name, *self_name;

static void free_state(PyObject *self)
{
    pz_private_abandon(&((state_object *)self)->suspended);
    PyObject_Free(self);
}

static PyTypeObject state_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.TaskState",
    .tp_basicsize = sizeof(state_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = free_state,
};

static state_object *new_state(void)
{
    static uint64_t tasks;
    state_object *state = (state_object *)PyType_GenericAlloc(&state_type, 0);
    if (state)
        state->task.id = __atomic_add_fetch(&tasks, 1, __ATOMIC_RELAXED);
    return state;
}

static PyObject *optional_attribute(PyObject *object, PyObject *name)
{
    PyObject *value;
#if PY_VERSION_HEX >= 0x030d0000
    PyObject_GetOptionalAttr(object, name, &value);
#else
    _PyObject_LookupAttr(object, name, &value);
#endif
    pz_forgive();
    return value;
}

static state_object *state_of(PyObject *task, bool make)
{
    PyObject *state = optional_attribute(task, state_name);
    if (state && !Py_IS_TYPE(state, &state_type))
        Py_CLEAR(state);
    if (!state && make && (state = (PyObject *)new_state()) &&
        PyObject_SetAttr(task, state_name, state))
        Py_CLEAR(state);
    pz_forgive();
    return (state_object *)state;
}

/* In 3.11 asyncio.current_task is Python, in which a signal's handler could run and raise. */
static PyObject *current_task(void)
{
#if PY_VERSION_HEX >= 0x030c0000
    return pz_call_loaded("asyncio", "current_task");
#else
    PyObject *loop = pz_call_loaded("asyncio", "_get_running_loop");
    PyObject *tasks = loop ? pz_loaded("asyncio.tasks", "_current_tasks") : NULL;
    PyObject *task = tasks ? PyObject_GetItem(tasks, loop) : NULL;
    Py_XDECREF(tasks);
    Py_XDECREF(loop);
    pz_forgive();
    return task;
#endif
}

/* A task that starts eagerly is running before its maker has it, but asyncio knows it by then. */
static void learn_name(state_object *state, PyObject *task)
{
    if (state->named)
        return;
    state->named = true;
    task = task ? Py_NewRef(task) : current_task();
    PyObject *name = task ? PyObject_CallMethod(task, "get_name", NULL) : NULL;
    struct pz_text text;
    PyObject *owner = name && PyUnicode_Check(name) ? pz_encode(name, &text) : NULL;
    if (owner) {
        state->task.record.name_bytes = pz_min(text.size, sizeof state->task.name);
        memcpy(state->task.name, text.bytes, state->task.record.name_bytes);
    }
    Py_XDECREF(owner);
    Py_XDECREF(name);
    Py_XDECREF(task);
    pz_forgive();
}

void pz_describe_current_task(struct pz_task *into)
{
    PyObject *loop = pz_call_loaded("asyncio", "_get_running_loop");
    PyObject *task = loop && loop != Py_None ? current_task() : NULL;
    state_object *state = task && task != Py_None ? state_of(task, true) : NULL;
    if (state) {
        learn_name(state, task);
        *into = state->task;
    }
    Py_XDECREF(state);
    Py_XDECREF(task);
    Py_XDECREF(loop);
}

bool pz_is_in_step(void) { return current_step; }

bool pz_enter_current_step(void)
{
    struct step *step = current_step;
    if (step && step->task && !step->state)
        step->state = state_of(step->task, true);
    if (step && step->state) {
        learn_name(step->state, step->task);
        if (!step->entered)
            step->base = pz_private_mark();
        step->entered = true;
        pz_private_set_task(&step->state->task);
    }
    return step;
}

/* Takes over both references. NULL without memory. */
static struct step *begin_step(PyObject *task, state_object *state)
{
    struct step *step = PyMem_Malloc(sizeof *step);
    if (!step) {
        Py_XDECREF(task);
        Py_XDECREF(state);
        return NULL;
    }
    *step = (struct step){.outer = current_step, .task = task, .state = state};
    current_step = step;
    if (state && state->suspended.count) {
        pz_enter_current_step();
        pz_private_resume(0, 0, &state->suspended);
    }
    return step;
}

static void end_step(struct step *step)
{
    if (!step)
        return;
    struct step **link = &current_step;
    while (*link != step)
        link = &(*link)->outer;
    *link = step->outer;
    if (step->entered) {
        pz_private_suspend_above(step->base, PZ_AWAITS, &step->state->suspended);
        const struct step *outer = current_step;
        while (outer && !outer->entered)
            outer = outer->outer;
        pz_private_set_task(outer ? &outer->state->task : pz_strands_task());
    }
    Py_XDECREF(step->task);
    Py_XDECREF(step->state);
    PyMem_Free(step);
}

static void end_adopted_step(void)
{
    if (pz_unlikely(current_step && current_step->adopted))
        end_step(current_step);
}

PyObject *pz_py_adopt_step(PyObject *Py_UNUSED(module), PyObject *task)
{
    end_adopted_step();
    if (task != Py_None && !current_step && begin_step(Py_NewRef(task), NULL)) {
        current_step->adopted = true;
        pz_private_set_context(0);
    }
    Py_RETURN_NONE;
}

/* A method that wraps another, and adds no Python frame. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *original;
    PyObject *task_types;
} hook_object;

/* A task's steps are scheduled as methods of it. */
static PyObject *task_of(const hook_object *hook, PyObject *handle)
{
    PyObject *callback = optional_attribute(handle, callback_name);
    PyObject *owner = callback ? optional_attribute(callback, self_name) : NULL;
    Py_XDECREF(callback);
    for (Py_ssize_t at = 0; owner && at < PyTuple_GET_SIZE(hook->task_types); at++)
        if (PyObject_TypeCheck(owner, (PyTypeObject *)PyTuple_GET_ITEM(hook->task_types, at)))
            return owner;
    Py_XDECREF(owner);
    return NULL;
}

static PyObject *run_step(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    hook_object *hook = (hook_object *)self;
    end_adopted_step();
    PyObject *task = PyVectorcall_NARGS(count) ? task_of(hook, args[0]) : NULL;
    PyThreadState *thread = pz_thread_state();
    bool current = pz_strands_are_current(thread);

    struct step *step = begin_step(task, task ? state_of(task, false) : NULL);
    PyObject *result = PyObject_Vectorcall(hook->original, args, count, keys);
    end_step(step);
    if (current)
        pz_strands_stay_current(thread);
    return result;
}

/* A task with no call open passes on the link to the call that spawned it. */
static void link_to_spawner(struct pz_task *task)
{
    pz_ensure_settled(pz_thread_state());
    struct pz_mark here = pz_private_mark();
    const struct step *step = current_step;
    bool inherits = step && step->entered && here.call == step->base.call;
    task->record.spawner = inherits ? step->state->task.record.spawner : here.call;
    task->recording = inherits ? step->state->task.recording : here.recording;
}

/* Making a task counts as a step of it, since an eager one runs up to its first await. */
static PyObject *spawn(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
    state_object *state = new_state();
    if (!state)
        return NULL;
    link_to_spawner(&state->task);
    struct step *step = begin_step(NULL, (state_object *)Py_NewRef(state));
    PyObject *task = PyObject_Vectorcall(((hook_object *)self)->original, args, count, keys);
    if (task && PyObject_SetAttr(task, state_name, (PyObject *)state))
        pz_forgive();
    state->named = false; /* it may be named only now */
    end_step(step);
    Py_DECREF(state);
    return task;
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *original = ((hook_object *)self)->original;
    if (!PyUnicode_CompareWithASCIIString(name, "__wrapped__"))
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

bool pz_task_types_ready(void)
{
    return (state_name = PyUnicode_InternFromString("_perfzone")) &&
           (callback_name = PyUnicode_InternFromString("_callback")) &&
           (self_name = PyUnicode_InternFromString("__self__")) && !PyType_Ready(&state_type) &&
           !PyType_Ready(&hook_type);
}
