/* The bytes of a file of stack samples. docs/format.md describes them for other readers. */
#ifndef PZ_FORMAT_SAMPLES_H
#define PZ_FORMAT_SAMPLES_H

#include <stdint.h>

#define PZ_SAMPLES_VERSION 1
#define PZ_SAMPLES_MAGIC "PZSTACKS"
#define PZ_SECTION_MAGIC 0x63735a50u /* "PZsc" */
#define PZ_SAMPLES_SUFFIX ".pzs"

/* While stacks are sampled, their file has this part of the size limit, and the calls the rest. */
static inline uint64_t pz_samples_share(uint64_t max_bytes) { return max_bytes / 4; }

/* The keys of notes. A reader skips those that it does not know. */
#define PZ_NOTE_RUN "run"
#define PZ_NOTE_BOOT "boot"         /* the kernel's id for this start of the host */
#define PZ_NOTE_ARGUMENT "argument" /* one for each word of the command */
#define PZ_NOTE_RATE "rate"         /* the samples a second that were asked for */
#define PZ_NOTE_THREAD "thread-"    /* and a tid: that thread's name */
#define PZ_NOTE_REFUSAL "refusal"   /* a sentence on why there are no samples, with the fix */
#define PZ_NOTE_NATIVE "native"   /* a sentence on why native frames are missing, or only leaves */
#define PZ_NOTE_WARNING "warning" /* and any suffix: a sentence for the report */

/* Each of the next three structures ends with the checksum of its other words. */
struct pz_samples_identity {
    char magic[8];
    uint32_t version;
    uint32_t unused;
    uint64_t pid;           /* as the process itself sees it */
    uint64_t pid_namespace; /* the inode of that, or 0 if it is not known */
    int64_t start_ns;
    int64_t start_wall_ns;
    char host[64];
    uint64_t checksum;
};

struct pz_samples_status {
    int64_t end_ns;   /* when the process was last seen */
    uint64_t bytes;   /* that the file should have */
    uint64_t taken;   /* how many samples were taken, whether or not they are still in the file */
    uint64_t torn;    /* how many more were not, as the stack changed while it was read */
    uint64_t lost;    /* how many of those taken could not be written */
    uint32_t failure; /* the errno of the latest write that failed, or 0 */
    uint16_t is_closed;
    uint16_t has_reached_limit;
    uint64_t checksum;
};

struct pz_samples_notes {
    char text[3912]; /* KEY=VALUE, with a NUL after each */
    uint64_t checksum;
};

/* The start of the file. The status and the notes are rewritten in place. Sections follow. */
struct pz_samples_header {
    struct pz_samples_identity identity;
    struct pz_samples_status status;
    struct pz_samples_notes notes;
};

/* The arrays of a section follow this in the order of their counts. */
struct pz_section_header {
    uint32_t magic;
    uint32_t generation; /* An id means the same only in a series of sections that share this. */

    /* The process was watched from `from_ns` to `to_ns`. A run of samples is written when it ends,
     * so only those up to `complete_ns` are sure to be in this section or an earlier one. */
    int64_t from_ns;
    int64_t to_ns;
    int64_t complete_ns;

    uint32_t first_string; /* the id of this section's first */
    uint32_t first_stack;

    uint32_t strings;
    uint32_t text_words; /* of the strings' bytes, one after another */
    uint32_t stacks;
    uint32_t threads;
    uint32_t spans;
    uint32_t samples;

    uint64_t body_checksum;
    uint64_t checksum; /* of the fields above */
};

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

/* The id 0 stands for none. */
typedef uint32_t pz_string_id;
typedef uint32_t pz_stack_id;

struct pz_string_record {
    uint32_t bytes;
    uint32_t is_file; /* 1 if it is the path of a file that had this size and modification time */
    int64_t file_bytes;
    int64_t modified_ns;
};

struct pz_thread_name_record {
    uint32_t tid;
    pz_string_id name;
};

/* A span of time in which the size limit has kept all the samples of one thread. */
struct pz_span_record {
    int64_t from_ns;
    int64_t to_ns;
    uint64_t tid;
};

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
     * was. Both are 0 unless the sampler saw it hold that. At an await, a stack with no tid says
     * where the loop was, though the task is not known to have been ready. */
    uint32_t holder_tid;
    pz_stack_id holder_stack;

    uint32_t displaced_ns; /* for how long the sampler itself kept the thread from its CPU */
    uint16_t count;
    uint8_t waiting;    /* enum pz_waiting */
    uint8_t loop_depth; /* how many outer frames are the event loop's, and not the running task's */
};

_Static_assert(sizeof(struct pz_samples_header) == 4096, "the format fixes this size");
_Static_assert(sizeof(struct pz_section_header) == 80, "the format fixes this size");
_Static_assert(sizeof(struct pz_string_record) == 24, "the format fixes this size");
_Static_assert(sizeof(struct pz_span_record) == 24, "the format fixes this size");
_Static_assert(sizeof(struct pz_stack_record) == 24, "the format fixes this size");
_Static_assert(sizeof(struct pz_sample_record) == 48, "the format fixes this size");

#endif
