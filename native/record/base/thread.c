/* Holds each thread's pointer to its state, and the list of all those states. */
#include "record/base/thread.h"

static struct pz_open_call no_call;
struct pz_thread pz_placeholder_thread = {
    .fast = {.top = &no_call, .stack_last = &no_call},
    .stack = {.bottom = &no_call},
};

_Thread_local struct pz_thread *pz_this_thread = &pz_placeholder_thread;

/* Guarded by the lock. threads/lifetime.c adds and removes the threads, and buffer/shared.c fills
 * in `shared`. */
static struct {
    struct pz_thread *first;
    struct pz_thread shared;
} threads;

struct pz_thread *pz_shared_thread(void) { return &threads.shared; }
struct pz_thread *pz_threads_first(void) { return threads.first; }

void pz_threads_add(struct pz_thread *thread)
{
    thread->next = threads.first;
    if (thread->next)
        thread->next->link = &thread->next;
    thread->link = &threads.first;
    threads.first = thread;
}

void pz_threads_remove(struct pz_thread *thread)
{
    *thread->link = thread->next;
    if (thread->next)
        thread->next->link = thread->link;
}

void pz_threads_visit(void (*visit)(struct pz_thread *))
{
    for (struct pz_thread *thread = threads.first; thread; thread = thread->next)
        if (thread->buffer.block.words && !thread->status.retired)
            visit(thread);
    if (threads.shared.buffer.block.words)
        visit(&threads.shared);
}
