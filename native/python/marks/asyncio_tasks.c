/* Finds the running asyncio task, and reads a task's name, coroutine and status. */

#include "python/marks/asyncio_tasks.h"

#include "allocations/own.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/text.h"

enum name { GET_NAME, GET_CORO, DONE, CANCELLED, CR_SUSPENDED, CR_RUNNING };

static const char *const spellings[] = {
    [GET_NAME] = "get_name",   [GET_CORO] = "get_coro",         [DONE] = "done",
    [CANCELLED] = "cancelled", [CR_SUSPENDED] = "cr_suspended", [CR_RUNNING] = "cr_running",
};

static PyObject *names[pz_length(spellings)];

bool pz_asyncio_tasks_ready(void) { return pz_intern_all(names, spellings, pz_length(spellings)); }

/* Calls a method with no arguments. Returns NULL, with no exception, if that fails. */
static PyObject *ask(PyObject *task, enum name method)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *answer = PyObject_CallMethodNoArgs(task, names[method]);
    pz_discard_error();
    return answer;
}

/* Whether `answer`, which may be NULL, is that object. It takes over the reference. */
static bool is_answer(PyObject *answer, const PyObject *expected)
{
    bool is_same = answer == expected;
    Py_XDECREF(answer);
    return is_same;
}

/* In 3.11 asyncio.current_task() is written in Python, where a signal's handler could run and
 * raise, so its table is read directly. */
static PyObject *task_of_loop(PyObject *loop)
{
#if PY_VERSION_HEX >= 0x030c0000
    (void)loop;
    return pz_call_loaded("asyncio", "current_task");
#else
    PyObject *tasks = pz_loaded_attribute("asyncio.tasks", "_current_tasks");
    PyObject *task = tasks ? PyObject_GetItem(tasks, loop) : NULL;
    Py_XDECREF(tasks);
    pz_discard_error();
    return task;
#endif
}

PyObject *pz_running_asyncio_task(void)
{
    /* The private function returns None where the public one would raise, which is slower. */
    const char *get_loop = PZ_PUBLIC_API_ONLY ? "get_running_loop" : "_get_running_loop";
    PyObject *loop = pz_call_loaded("asyncio", get_loop);
    PyObject *task = loop && loop != Py_None ? task_of_loop(loop) : NULL;
    Py_XDECREF(loop);
    if (task == Py_None)
        Py_CLEAR(task);
    return task;
}

static void learn_name(pz_task_state *state, PyObject *task)
{
    PyObject *name = ask(task, GET_NAME);
    struct pz_text text;
    PyObject *owner = name && PyUnicode_Check(name) ? pz_encode(name, &text) : NULL;
    if (owner) {
        state->task.record.name_bytes = (uint32_t)pz_min(text.size, sizeof state->task.name);
        memcpy(state->task.name, text.bytes, state->task.record.name_bytes);
    }
    Py_XDECREF(owner);
    Py_XDECREF(name);
    pz_discard_error();
}

/* Finds the task's outermost coroutine, for the sampler. If the task was given something that only
 * acts as one, the running frames have to show it. */
static void learn_place(pz_task_state *state, PyObject *task)
{
    PyObject *coroutine = ask(task, GET_CORO);
    if (coroutine && PyCoro_CheckExact(coroutine))
        state->place.root = pz_frame_of_coroutine(coroutine);
    else
        state->place.root = pz_outermost_coroutine(pz_frame(pz_thread_state()));
    Py_XDECREF(coroutine);
}

void pz_describe_asyncio_task(pz_task_state *state, PyObject *task)
{
    PZ_OWN_ALLOCATIONS;
    bool lacks_name = !state->named;
    bool lacks_place = !state->place.root && pz_tasks_are_sampled();
    if (!lacks_name && !lacks_place)
        return;
    state->named = true;
    task = task ? Py_NewRef(task) : pz_running_asyncio_task();
    if (task && lacks_name)
        learn_name(state, task);
    if (task && lacks_place)
        learn_place(state, task);
    Py_XDECREF(task);
}

enum pz_status pz_asyncio_task_status(PyObject *task)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    enum pz_status status = PZ_UNFINISHED;
    if (is_answer(ask(task, DONE), Py_True))
        status = is_answer(ask(task, CANCELLED), Py_True) ? PZ_CANCELLED : PZ_OK;
    PyErr_Restore(type, value, traceback);
    return status;
}

bool pz_asyncio_task_is_new(PyObject *task)
{
    PyObject *coroutine = ask(task, GET_CORO);
    bool is_new = coroutine && PyCoro_CheckExact(coroutine) &&
                  is_answer(pz_optional_attribute(coroutine, names[CR_SUSPENDED]), Py_False) &&
                  is_answer(pz_optional_attribute(coroutine, names[CR_RUNNING]), Py_False);
    Py_XDECREF(coroutine);
    return is_new;
}
