/* The bytes of a file of stack samples. docs/format.md describes them for other readers. */
#ifndef PZ_FORMAT_SAMPLES_H
#define PZ_FORMAT_SAMPLES_H

#include <stdint.h>

/* The keys of notes. A reader skips those that it does not know. */
#define PZ_NOTE_HOST "host"
#define PZ_NOTE_RUN "run"
#define PZ_NOTE_COMMAND "command"
#define PZ_NOTE_RATE "rate"       /* the samples a second that were asked for */
#define PZ_NOTE_THREAD "thread-"  /* and a tid: that thread's name */
#define PZ_NOTE_REFUSAL "refusal" /* a sentence on why there are no samples, with the fix */
#define PZ_NOTE_WARNING "warning" /* and any suffix: a sentence for the report */

/* What a thread or a task was doing when it was sampled. */
enum pz_waiting {
    PZ_RUNNING,
    PZ_WAITING_GIL,
    PZ_WAITING_LOCK,
    PZ_WAITING_SLEEP,
    PZ_WAITING_SOCKET,
    PZ_WAITING_PIPE,
    PZ_WAITING_FILE,
    PZ_WAITING_CHILD,
    PZ_WAITING_POLL,
    PZ_WAITING_CPU,
    PZ_WAITING_AWAIT,
    PZ_WAITING_UNKNOWN, /* It was blocked, and the kernel did not say on which of these. */
};

/* Strings and stacks are numbered from 1 in each file, and 0 stands for none. */
typedef uint32_t pz_string_id;
typedef uint32_t pz_stack_id;

/* A stack is its innermost frame, and the stack of that frame's caller. */
struct pz_stack_record {
    pz_stack_id caller;
    pz_string_id function; /* 0 in a native frame, whose name the reader looks up */
    pz_string_id file;     /* the source file, or the library of a native frame */
    uint32_t line;         /* 0 if it is not known */
    uint64_t offset;       /* of a native frame's instruction in its library's file */
};

/* One or more samples in a row of one thread or task, which all saw the same. */
struct pz_sample_record {
    uint64_t from_ns;   /* when the first was taken, on the process's CLOCK_MONOTONIC */
    uint32_t span_ns;   /* from the first to the last */
    uint32_t weight_ns; /* the time that they stand for: the sum of the intervals before each */
    uint32_t tid;
    uint32_t task; /* the suspended task that was seen, or else the one that was running, or 0 */
    pz_stack_id stack;
    pz_string_id on; /* the peer, path or child that was waited for */

    /* The thread that held the GIL, the lock or the event loop that was waited for, and where it
     * was. Both are 0 unless the sampler saw it hold that. */
    uint32_t holder_tid;
    pz_stack_id holder_stack;

    uint32_t displaced_ns; /* for how long the sampler itself kept the thread from its CPU */
    uint16_t count;
    uint8_t waiting; /* enum pz_waiting */
    uint8_t unused;
};

_Static_assert(sizeof(struct pz_stack_record) == 24, "the format fixes this size");
_Static_assert(sizeof(struct pz_sample_record) == 48, "the format fixes this size");

#endif
