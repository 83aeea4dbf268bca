/* Walks the interpreter's list of thread states. The newest is first, so most ticks read only the
 * head. Now and then the whole list is walked, to find which threads have ended. */
#include "sampler/python_threads.h"

#include "sampler/memory.h"

enum { MAX_THREADS = 1 << 16, WHOLE_WALK_TICKS = 256 };

static void free_thread(struct pz_python_thread *thread)
{
    pz_vector_free(&thread->frames);
    pz_vector_free(&thread->spans);
    pz_vector_free(&thread->held);
    free(thread);
}

/* Returns false if it is too early to tell whose state this is. One thread makes the state of
 * another, and until that has run some code the state has no tid, or its maker's. */
static bool note_thread(struct pz_python *python, uint64_t address, const uint8_t *state)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    pid_t tid = (pid_t)pz_int_at(state, at->thread.tid);
    uint64_t id = pz_word_at(state, at->thread.id);
    struct pz_python_thread *thread = pz_python_thread(python, tid);
    if (thread && thread->id == id) {
        thread->missed_walks = 0;
        return true;
    }
    if (tid <= 0 || !pz_word_at(state, at->thread.chunk))
        return false;
    if (thread && thread->id > id)
        return true; /* The thread has a newer state too. */

    if (!thread) {
        thread = calloc(1, sizeof *thread);
        if (!thread || !pz_map_put(&python->threads, (uint64_t)tid, thread)) {
            free(thread);
            return false;
        }
    }
    thread->tid = tid;
    thread->state = address;
    thread->id = id;
    thread->ident = pz_word_at(state, at->thread.ident);
    thread->missed_walks = 0;
    return true;
}

/* One walk can miss a thread, if another ends as it is being read. */
static void forget_unlisted(struct pz_python *python)
{
    /* Taking an entry may move a later one into its place. */
    for (size_t i = 0; i < python->threads.capacity;) {
        struct pz_python_thread *thread = python->threads.entries[i].value;
        if (thread && thread->missed_walks >= 2)
            free_thread(pz_map_take(&python->threads, (uint64_t)thread->tid));
        else
            i++;
    }
}

static void count_walk(struct pz_python *python)
{
    for (size_t i = 0; i < python->threads.capacity; i++) {
        struct pz_python_thread *thread = python->threads.entries[i].value;
        if (thread)
            thread->missed_walks++;
    }
}

/* A forked child enrols before Python has corrected its list, so the first walks come sooner. */
static bool is_whole_walk_due(uint64_t tick)
{
    bool is_power_of_two = (tick & (tick - 1)) == 0;
    return is_power_of_two || tick % WHOLE_WALK_TICKS == 0;
}

bool pz_find_new_python_threads(struct pz_python *python)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    struct {
        uint64_t last_id, newest;
    } list;
    if (!pz_read_memory(python->pid, python->layout.threads, &list, sizeof list))
        return false;
    if (list.last_id == python->settled_id)
        return true;

    /* A state gets its id just before it joins the list, so only ids that were seen count. */
    uint64_t settled_id = python->settled_id, newer_id = UINT64_MAX;
    uint64_t address = list.newest;
    for (size_t count = 0; address; count++) {
        pz_object_bytes state = {0};
        if (count == MAX_THREADS || !pz_read_memory(python->pid, address, state, at->thread.size))
            return false;
        uint64_t id = pz_word_at(state, at->thread.id);
        if (id >= newer_id || id > list.last_id || id == 0)
            return false; /* A thread came or went during the walk. */
        if (id <= python->settled_id)
            break;
        if (count == 0)
            settled_id = id;
        if (!note_thread(python, address, state))
            settled_id = id - 1;
        newer_id = id;
        address = pz_word_at(state, at->thread.next);
    }
    python->settled_id = settled_id;
    return true;
}

void pz_list_python_threads(struct pz_python *python)
{
    if (!is_whole_walk_due(python->tick)) {
        pz_find_new_python_threads(python);
        return;
    }
    python->settled_id = 0;
    count_walk(python);
    if (pz_find_new_python_threads(python))
        forget_unlisted(python);
}

void pz_forget_python_threads(struct pz_python *python)
{
    for (size_t i = 0; i < python->threads.capacity; i++) {
        if (python->threads.entries[i].value)
            free_thread(python->threads.entries[i].value);
    }
    pz_map_free(&python->threads);
}
