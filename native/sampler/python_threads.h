/* Keeps up with the threads of a Python process's main interpreter. */
#ifndef PZ_SAMPLER_PYTHON_THREADS_H
#define PZ_SAMPLER_PYTHON_THREADS_H

#include "sampler/python_objects.h"
#include "support/vector.h"

struct pz_python_thread {
    pid_t tid;
    uint64_t state; /* the address of its PyThreadState */
    uint64_t id;    /* which no other state has had */
    uint64_t ident; /* as threading.get_ident() gives it */
    unsigned missed_walks;

    /* python_stacks.c keeps these, from the last read. */
    struct pz_vector frames; /* of struct pz_python_frame */
    struct pz_vector spans;  /* of struct pz_span: the memory that held them */
    uint64_t cframe, root_frame;

    /* holders.c keeps these. Each read of the stack resets the first two. */
    struct pz_awaited {
        uint64_t futex;     /* 0 until the wait has been examined */
        uint64_t parked;    /* the PyMutex, if the futex belongs to the parking lot */
        uint64_t lock;      /* the Lock or RLock, if that was found */
        uint64_t condition; /* the Condition that the thread is entering, if it is */
        bool is_reentrant;
        bool is_notification; /* The lock is Condition.wait()'s own, which nobody holds. */
    } awaited;
    bool knows_held;
    struct pz_vector held; /* of uint64_t: the context manager of each open `with` */
};

/* This is for the start of a tick, as it may free threads that have ended. */
void pz_list_python_threads(struct pz_python *python);

/* Returns false if the list changed as it was read. */
bool pz_find_new_python_threads(struct pz_python *python);

void pz_forget_python_threads(struct pz_python *python);

static inline struct pz_python_thread *pz_python_thread(const struct pz_python *python, pid_t tid)
{
    return pz_map_get(&python->threads, (uint64_t)tid);
}

#endif
