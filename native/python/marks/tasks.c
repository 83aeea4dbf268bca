/* Gives each asyncio task an id and a name, and tells the recorder which task is running. */

#include "python/marks/tasks.h"

#include "python/marks/loaded_modules.h"
#include "python/marks/text.h"

_Thread_local struct pz_task_step *pz_current_task_step;

/* What the tasks of all threads share. */
static struct {
    PyObject *state_attribute; /* the name under which a task holds its pz_task_state */
    uint64_t last_id;
} all_tasks;

static void free_state(PyObject *self)
{
    pz_waiting_calls_abandon(&((pz_task_state *)self)->waiting);
    PyObject_Free(self);
}

static PyTypeObject state_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.TaskState",
    .tp_basicsize = sizeof(pz_task_state),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = free_state,
};

bool pz_tasks_ready(void)
{
    all_tasks.state_attribute = PyUnicode_InternFromString("_perfzone");
    if (!all_tasks.state_attribute)
        return false;
    return PyType_Ready(&state_type) == 0;
}

pz_task_state *pz_task_state_new(void)
{
    pz_task_state *state = (pz_task_state *)PyType_GenericAlloc(&state_type, 0);
    if (state)
        state->task.id = __atomic_add_fetch(&all_tasks.last_id, 1, __ATOMIC_RELAXED);
    return state;
}

pz_task_state *pz_task_state_find(PyObject *task)
{
    PyObject *state = pz_optional_attribute(task, all_tasks.state_attribute);
    if (state && !Py_IS_TYPE(state, &state_type))
        Py_CLEAR(state);
    return (pz_task_state *)state;
}

bool pz_task_state_attach(PyObject *task, pz_task_state *state)
{
    if (PyObject_SetAttr(task, all_tasks.state_attribute, (PyObject *)state) == 0)
        return true;
    pz_discard_error();
    return false;
}

/* Returns a new reference, or NULL with no exception. It is rarely needed, and inlining it would
 * slow down every step. */
static PZ_NOINLINE pz_task_state *find_or_make_state(PyObject *task)
{
    pz_task_state *state = pz_task_state_find(task);
    if (state)
        return state;
    state = pz_task_state_new();
    if (!state)
        pz_discard_error();
    else if (!pz_task_state_attach(task, state))
        Py_CLEAR(state);
    return state;
}

/* Does what asyncio.current_task() does, but never raises. In 3.11 that function is written in
 * Python, where a signal's handler could run and raise, so its table is read directly. */
static PyObject *current_task(void)
{
#if PY_VERSION_HEX >= 0x030c0000
    return pz_call_loaded("asyncio", "current_task");
#else
    PyObject *loop = pz_call_loaded("asyncio", "_get_running_loop");
    PyObject *tasks = loop ? pz_loaded_attribute("asyncio.tasks", "_current_tasks") : NULL;
    PyObject *task = tasks ? PyObject_GetItem(tasks, loop) : NULL;
    Py_XDECREF(tasks);
    Py_XDECREF(loop);
    pz_discard_error();
    return task;
#endif
}

/* Copies the task's name into its state, once. `task` is NULL for one that starts eagerly: it is
 * running before create_task() has returned it, but asyncio knows it by then. */
static void learn_name(pz_task_state *state, PyObject *task)
{
    if (state->named)
        return;
    state->named = true;
    task = task ? Py_NewRef(task) : current_task();
    PyObject *name = task ? PyObject_CallMethod(task, "get_name", NULL) : NULL;
    struct pz_text text;
    PyObject *owner = name && PyUnicode_Check(name) ? pz_encode(name, &text) : NULL;
    if (owner) {
        state->task.record.name_bytes = (uint32_t)pz_min(text.size, sizeof state->task.name);
        memcpy(state->task.name, text.bytes, state->task.record.name_bytes);
    }
    Py_XDECREF(owner);
    Py_XDECREF(name);
    Py_XDECREF(task);
    pz_discard_error();
}

/* Finds the task's outermost coroutine, for the sampler. If the task was given something that only
 * acts as one, the running frames have to show it. `task` is as for learn_name(). */
static PZ_NOINLINE void learn_place(pz_task_state *state, PyObject *task)
{
    task = task ? Py_NewRef(task) : current_task();
    PyObject *coroutine = task ? PyObject_CallMethod(task, "get_coro", NULL) : NULL;
    if (coroutine && PyCoro_CheckExact(coroutine))
        state->place.root = pz_frame_of_coroutine(coroutine);
    else
        state->place.root = pz_outermost_coroutine(pz_frame(pz_thread_state()));
    state->task.sampled = pz_sampled_task_at(state->place);
    Py_XDECREF(coroutine);
    Py_XDECREF(task);
    pz_discard_error();
}

void pz_describe_current_task(struct pz_task *into)
{
    /* The private function returns None where the public one would raise, which is slower. */
    const char *get_loop = PZ_PUBLIC_API_ONLY ? "get_running_loop" : "_get_running_loop";
    PyObject *loop = pz_call_loaded("asyncio", get_loop);
    PyObject *task = loop && loop != Py_None ? current_task() : NULL;
    pz_task_state *state = task && task != Py_None ? find_or_make_state(task) : NULL;
    if (state) {
        learn_name(state, task);
        *into = state->task;
    }
    Py_XDECREF(state);
    Py_XDECREF(task);
    Py_XDECREF(loop);
}

bool pz_is_in_task_step(void) { return pz_current_task_step != NULL; }

bool pz_enter_task_step(void)
{
    struct pz_task_step *step = pz_current_task_step;
    if (!step)
        return false;
    if (step->task && !step->state)
        step->state = find_or_make_state(step->task);
    if (step->state) {
        learn_name(step->state, step->task);
        if (!step->state->place.root && pz_tasks_are_sampled())
            learn_place(step->state, step->task);
        if (!step->entered)
            step->base = pz_private_mark();
        step->entered = true;
        pz_private_set_task(&step->state->task);
    }
    return true;
}
