/* Gives each task an id and a state, and begins and ends its task call. */

#include "python/marks/task_state.h"

#include "allocations/own.h"
#include "python/marks/loaded_modules.h"
#include "support/system.h"

/* What the tasks of all threads share. The numbers are read and written whole. */
static struct {
    PyObject *state_attribute; /* the name under which a task holds its pz_task_state */
    uint64_t last_id;
    uint32_t queued_key, created_by_key; /* of the task calls' tags; 0 until they are needed */
} all_tasks;

/* ---- Task calls ---- */

static uint64_t key_of(const pz_task_state *state) { return (uintptr_t)state | PZ_KEY_RESUMABLE; }

/* `key` keeps the number of the string `name`. */
static void tag_task_call(uint32_t *key, const char *name, uint64_t number)
{
    if (!pz_load(key))
        pz_store(key, pz_private_string((struct pz_text){name, strlen(name)}));
    struct pz_value value = {.key = pz_load(key), .type = PZ_INT, .bits = number};
    pz_private_annotate(PZ_TAG, &value);
}

void pz_task_call_begin(pz_task_state *state)
{
    int64_t queued_ns = state->submitted_ns ? pz_system_monotonic_ns() - state->submitted_ns : 0;
    state->task_call = PZ_NO_TASK_CALL;
    if (!pz_private_begin_task_call(&state->task, key_of(state)))
        return;
    state->task_call = PZ_TASK_CALL_IS_OPEN;
    if (state->submitted_ns)
        tag_task_call(&all_tasks.queued_key, "queued_ns", (uint64_t)queued_ns);
    if (state->task.created_by)
        tag_task_call(&all_tasks.created_by_key, "task.created_by", state->task.created_by);
}

void pz_task_call_end(pz_task_state *state, enum pz_status status)
{
    if (state->task_call == PZ_TASK_CALL_IS_OPEN)
        pz_private_end_task_call(key_of(state), status);
    state->task_call = PZ_NO_TASK_CALL;
}

bool pz_task_call_is_innermost(const pz_task_state *state)
{
    return state->task_call == PZ_TASK_CALL_IS_OPEN && pz_private_is_innermost(key_of(state));
}

/* ---- States ---- */

static void free_state(PyObject *self)
{
    pz_task_state *state = (pz_task_state *)self;
    pz_waiting_calls_abandon(&state->waiting);
    pz_task_call_end(state, PZ_UNFINISHED);
    Py_XDECREF(state->request);
    PyObject_Free(self);
}

static PyTypeObject state_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.TaskState",
    .tp_basicsize = sizeof(pz_task_state),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = free_state,
};

bool pz_task_states_ready(void)
{
    all_tasks.state_attribute = PyUnicode_InternFromString("_perfzone");
    return all_tasks.state_attribute && PyType_Ready(&state_type) == 0;
}

pz_task_state *pz_task_state_new(void)
{
    PZ_OWN_ALLOCATIONS;
    pz_task_state *state = (pz_task_state *)PyType_GenericAlloc(&state_type, 0);
    if (state)
        state->task.id = __atomic_add_fetch(&all_tasks.last_id, 1, __ATOMIC_RELAXED);
    else
        pz_discard_error();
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
    PZ_OWN_ALLOCATIONS;
    if (PyObject_SetAttr(task, all_tasks.state_attribute, (PyObject *)state) == 0)
        return true;
    pz_discard_error();
    return false;
}

pz_task_state *pz_task_state_find_or_make(PyObject *task)
{
    pz_task_state *state = pz_task_state_find(task);
    if (state)
        return state;
    state = pz_task_state_new();
    if (state && !pz_task_state_attach(task, state))
        Py_CLEAR(state);
    return state;
}
