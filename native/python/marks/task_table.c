/* Keeps the table of tasks as a dense array, so that the sampler can take a fair share of it. */

#include "python/marks/task_table.h"

#include <pthread.h>

#include "allocations/own.h"
#include "format/task_table.h"
#include "support/map.h"
#include "support/portability.h"
#include "support/vector.h"

/* The mutex guards this. It is never held across a call into Python or into the recorder. */
static struct {
    struct pz_task_table published;
    struct pz_vector entries;     /* pz_task_entry */
    struct pz_map places_by_root; /* one more than the index of each entry */
    uint32_t last_serial;
} table;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* Its value for each thread is the hold on the task that the thread is running. */
static pthread_key_t running_key;
static bool has_running_key;

static _Thread_local uint32_t own_tid; /* or 0, until it is needed */

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void unlock_in_child(void)
{
    own_tid = 0;
    unlock();
}

static pz_task_hold running_hold(void)
{
    return pz_acquire(&has_running_key) ? (pz_task_hold)pthread_getspecific(running_key) : 0;
}

static void let_go(void *hold) { pz_task_table_drop((pz_task_hold)hold); }

#if PZ_PUBLIC_API_ONLY
static struct pz_task_layout describe_layout(void) { return (struct pz_task_layout){0}; }
#else
/* The small integers are never freed, and getting one runs no Python code. */
static uintptr_t address_of_integer(long value)
{
    PyObject *integer = PyLong_FromLong(value);
    Py_DECREF(integer);
    return (uintptr_t)integer;
}

static struct pz_task_layout describe_layout(void)
{
    return (struct pz_task_layout){
        .frame_type = (uintptr_t)&PyFrame_Type,
        .float_type = (uintptr_t)&PyFloat_Type,
        .zero = address_of_integer(0),
        .one = address_of_integer(1),
        .object_bytes = sizeof(PyObject),
        .object_type = offsetof(PyObject, ob_type),
        .float_value = offsetof(PyFloatObject, ob_fval),
        .frame_of_object = offsetof(PyFrameObject, f_frame),
        .frame_previous = offsetof(pz_py_frame, previous),
        .frame_owner = offsetof(pz_py_frame, owner),
        .frame_locals = offsetof(pz_py_frame, localsplus),
        .state_before_frame =
            offsetof(PyGenObject, gi_iframe) - offsetof(PyGenObject, gi_frame_state),
        .executing = FRAME_EXECUTING,
        .last_real_owner = FRAME_OWNED_BY_FRAME_OBJECT,
    };
}
#endif

static void publish(void)
{
    pthread_atfork(lock, unlock, unlock_in_child);
    pz_release(&has_running_key, pthread_key_create(&running_key, let_go) == 0);
    table.published.layout = describe_layout();
    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_private_enrol_tasks(&table.published);
    pz_private_overhead_end(overhead);
}

uint64_t pz_sampled_task_at(struct pz_task_place place)
{
    if (!place.root)
        return 0;
    uint64_t number = pz_task_number(place.root, !place.greenlet);
    return place.is_main_greenlet ? number | PZ_MAIN_GREENLET : number;
}

static struct pz_task_entry *find_entry(uintptr_t root)
{
    uintptr_t place = (uintptr_t)pz_map_get(&table.places_by_root, root);
    return place ? &pz_vector_at(&table.entries, struct pz_task_entry, place - 1) : NULL;
}

/* Returns NULL if memory runs out. */
static struct pz_task_entry *add_entry(uintptr_t root)
{
    struct pz_task_entry *entry = pz_vector_push(&table.entries, struct pz_task_entry);
    if (!entry)
        return NULL;
    *entry = (struct pz_task_entry){.root = root};
    if (pz_map_put(&table.places_by_root, root, (void *)table.entries.count))
        return entry;
    table.entries.count--;
    return NULL;
}

/* The last entry takes the place of the one that goes. */
static void remove_entry(struct pz_task_entry *entry)
{
    void *place = pz_map_take(&table.places_by_root, entry->root);
    table.entries.count--;
    struct pz_task_entry last =
        pz_vector_at(&table.entries, struct pz_task_entry, table.entries.count);
    if (last.root != entry->root) {
        *entry = last;
        pz_map_entry_for(&table.places_by_root, last.root)->value = place;
    }
}

static void publish_entries(void)
{
    pz_release(&table.published.entries, (uintptr_t)table.entries.items);
    pz_release(&table.published.count, table.entries.count);
}

pz_task_hold pz_task_table_hold(struct pz_task_place place, bool steps_are_seen)
{
    if (!place.root || !pz_tasks_are_sampled())
        return 0;
    PZ_OWN_ALLOCATIONS;
    pthread_once(&once, publish);
    if (!own_tid)
        own_tid = (uint32_t)pz_gettid();
    lock();
    struct pz_task_entry *entry = find_entry(place.root);
    if (!entry)
        entry = add_entry(place.root);
    if (entry) {
        entry->greenlet = place.greenlet;
        entry->context = place.context;
        entry->tid = own_tid;
        entry->serial = ++table.last_serial;
        entry->flags = steps_are_seen ? PZ_TASK_STEPS_ARE_SEEN : 0;
        if (place.is_main_greenlet)
            entry->flags |= PZ_TASK_IS_MAIN_GREENLET;
        entry->holds++;
    }
    publish_entries();
    unlock();
    return entry ? place.root : 0;
}

void pz_task_table_drop(pz_task_hold hold)
{
    lock();
    struct pz_task_entry *entry = find_entry(hold);
    entry->holds--;
    if (!entry->holds)
        remove_entry(entry);
    publish_entries();
    unlock();
}

void pz_task_table_set_running(struct pz_task_place place)
{
    pz_task_hold hold = pz_task_table_hold(place, false);
    pz_task_hold previous = running_hold();
    if (!hold && !previous)
        return;
    bool is_set = has_running_key && pthread_setspecific(running_key, (void *)hold) == 0;
    pz_task_table_release(is_set ? &previous : &hold);
}
