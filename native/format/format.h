/* The bytes of a recording. docs/format.md gives the meaning of every field.
 *
 * A process writes one file of 64 KiB blocks. Block 0 starts with a pz_file_header, every other
 * block with a pz_block_header. Records follow, each a whole number of little-endian 64-bit words,
 * up to the first zero word.
 */
#ifndef PZ_FORMAT_H
#define PZ_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "support/value_type.h"

#define PZ_FORMAT_VERSION 1
#define PZ_FILE_MAGIC "PERFZONE"
#define PZ_BLOCK_MAGIC 0x6b625a50u /* "PZbk" */
#define PZ_FILE_SUFFIX ".pzr"
#define PZ_MANIFEST_NAME "perfzone.run"
#define PZ_ROSTER_SUFFIX ".list"
#define PZ_INCOMPLETE_NAME "perfzone.incomplete"
#define PZ_DROPBOX_PREFIX ".dropbox-"

/* Zone 0 has no definition. It takes the calls of every zone past the limit on names. */
#define PZ_OVERFLOW_ZONE 0
#define PZ_OVERFLOW_ZONE_NAME "(other zones)"

enum {
    PZ_BLOCK_BYTES = 65536,
    PZ_BLOCK_WORDS = PZ_BLOCK_BYTES / 8,
    PZ_HEADER_WORDS = 16,
    PZ_SECTIONS = 16, /* each sixteenth of a sealed block has its own checksum */
    PZ_SECTION_WORDS = PZ_BLOCK_WORDS / PZ_SECTIONS,
    PZ_MAX_EVENTS = 64,
    PZ_MAX_ID = 0xffffff, /* of a zone or a string */
    PZ_CALL_ID_BITS = 44,
    PZ_INCREASE_BITS = 48, /* of a PZ_COUNTER */
};

/* A GPU queue is numbered like a thread: this bit, the string that names it, and a lane. Zones that
 * were open at the same time but not inside each other have different lanes. With no name, it is
 * the process's shared chunks, which hold the frames and the GPU zones. */
#define PZ_SHARED_THREAD (UINT64_C(1) << 38)
enum { PZ_LANE_BITS = 12 };

enum pz_file_flag { PZ_FILE_BUFFERED = 1, PZ_FILE_PACKED = 2 };

struct pz_file_progress {
    uint64_t dropped; /* calls that could not be written */
    uint32_t blocks;
    uint32_t failure; /* the errno that ended writing, or 0 */
    uint64_t copies;  /* of full event blocks, made so far */
    uint64_t definitions;
};

struct pz_file_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;
    uint64_t pid;
    int64_t start_ns;
    int64_t start_wall_ns;
    uint64_t checksum; /* of the fields above */

    struct pz_file_progress running;

    int64_t stop_ns; /* 0 until the recording is closed */
    struct pz_file_progress final;
    uint64_t final_checksum; /* of stop_ns and final */
};

enum { PZ_MAX_PACKED_BLOCKS = 64 };

/* A packed file has this after its header. Every block follows, block 0 included, without the zero
 * words at its end. */
struct pz_packed_index {
    uint64_t blocks;
    uint16_t words[PZ_MAX_PACKED_BLOCKS]; /* that are stored of each block */
    uint64_t checksum;                    /* of the fields above */
};

enum pz_block_kind { PZ_BLOCK_EVENTS = 1, PZ_BLOCK_DEFINITIONS = 2, PZ_BLOCK_SNAPSHOT = 3 };

/* In a block of a snapshot, `serial` numbers the snapshot, `home` its part, and `ordinal` is how
 * many parts it has. */
struct pz_block_header {
    uint32_t magic;
    uint32_t kind;
    uint64_t serial; /* the order in which event blocks were begun; 0 while one is being reset */
    uint32_t home;   /* the block it was written in; a copy stands elsewhere */
    uint32_t used;   /* words in use, this header included; 0 until sealed */
    uint32_t checksums[PZ_SECTIONS];
    uint64_t ordinal; /* numbers the copies from 1, in the order they were made */
    uint64_t reserved[4];
};

/* Bits 0-7 of a record's first word are its kind.
 *
 *   short (kind < 64)   | kind:8 | a:24     | b:32   |   one word
 *   long  (kind >= 64)  | kind:8 | words:16 | arg:40 |   `words` in all, this one included
 */
enum pz_kind {
    /* Probes, which enter or leave a call. b is the nanoseconds since the thread's previous one. */
    PZ_BEGIN = 1,   /* a: zone */
    PZ_END = 2,     /* a: zone of the innermost call */
    PZ_SUSPEND = 3, /* a: pz_suspension of the innermost call */
    PZ_RESUME = 4,  /* a: zone; follows a PZ_RESUMED */

    /* What changed before the next probe. */
    PZ_ADVANCE = 8,   /* 56 bits: nanoseconds that do not fit in the probe's b */
    PZ_CPU = 9,       /* a: NUMA node, b: CPU */
    PZ_COUNTER = 10,  /* 8 bits: event, 48 bits: increase */
    PZ_GAP = 11,      /* a: an event that has missed something, in every open call */
    PZ_OVERHEAD = 12, /* 56 bits: nanoseconds that the recorder spent on itself */
    PZ_OUTCOME = 13,  /* a: string naming the exception, b: pz_status of the next call to end */
    PZ_THREAD_EXIT = 14,
    PZ_UNWATCHED = 15, /* the innermost call may stop and go on unseen; a: 1 if at a yield */
    PZ_SAMPLED = 16,   /* the sampled events are read for the innermost call */

    /* The thread did not read its default counters at the probes between these two. a has a bit for
     * each event: in the first, those that might move unseen, and in the second those that did. */
    PZ_UNPOLLED = 17,
    PZ_POLLED = 18,

    /* b: the number that stack samples give to the task which runs from now on, or 0. a: 1 if that
     * is the thread's main greenlet. */
    PZ_SAMPLED_TASK = 19,

    PZ_FIRST_LONG = 64,
    PZ_CHUNK = 64,       /* arg: thread; pz_chunk_record */
    PZ_SOURCES = 65,     /* arg: events; one pz_source byte for each */
    PZ_THREAD_NAME = 66, /* arg: bytes; text */
    PZ_OPEN = 67,        /* arg: zone; pz_call_record */
    PZ_RESUMED = 68,     /* pz_call_record */
    PZ_END_PARKED = 69,  /* arg: zone; pz_parked_end_record */
    PZ_TAG = 70,         /* arg: pz_value_arg; a number, or a byte count and text */
    PZ_COUNT = 71,       /* as PZ_TAG */
    PZ_ATTR = 72,        /* as PZ_TAG */
    PZ_TASK = 73,        /* arg: task, or 0 for none; pz_task_record, text */

    /* arg: pz_sample_arg; pz_allocation_record, frames */
    PZ_ALLOCATION = 79,

    PZ_PADDING = 127, /* in saved frames, in place of chunks that were over before those began */

    PZ_KEPT_LEG = 80, /* pz_kept_leg of replay/legs.h; among the values of a row from a history */

    /* In the shared chunks. */
    PZ_FRAME = 75,        /* arg: 1 if the frame before it was left out; pz_frame_record */
    PZ_INTERVAL = 76,     /* arg: zone; pz_interval_record, tags */
    PZ_INTERVAL_END = 77, /* pz_interval_end_record */
    PZ_LAUNCH = 78,       /* pz_launch_record; among a GPU zone's values in a snapshot */

    /* Definitions. arg: id; pz_definition_record, text, checksum. */
    PZ_DEFINE_STRING = 128,
    PZ_DEFINE_ZONE = 129, /* fields: name string, file string, line, pz_zone_flag */
    /* fields: pz_role, group, pz_scope, pz_event_flag; text: label, NUL, name */
    PZ_DEFINE_EVENT = 130,
    PZ_DEFINE_PROPERTY = 131, /* text: key=value */
    PZ_DEFINE_WARNING = 132,
    PZ_DEFINE_REASON = 133,  /* id: event; text: why some thread could not count it */
    PZ_DEFINE_OMITTED = 135, /* id: a zone whose calls are to be read as part of their parents */
    PZ_DEFINE_FRAME = 136,   /* of a PZ_ALLOCATION; fields: line; text: file, NUL, function */

    /* A snapshot: the aggregate of the blocks that were reused at the size limit. */
    PZ_SNAPSHOT = 160,        /* arg: pz_snapshot_flag; pz_snapshot_record */
    PZ_SNAPSHOT_NODE = 161,   /* arg: zone or thread; pz_node_record, events, buckets */
    PZ_SNAPSHOT_THREAD = 162, /* arg: thread; pz_thread_record. Its name and sources follow. */

    /* The arg of these is the call's sampled task, or 0. Its task and values follow each. */
    PZ_SNAPSHOT_OPEN = 163, /* pz_open_record, counts */
    PZ_SNAPSHOT_ROW = 164,  /* pz_row_record, events */

    PZ_SNAPSHOT_ROUTE = 165,  /* arg: 0 for a request, 1 for a task; varints */
    PZ_SNAPSHOT_LABEL = 166,  /* in a checkpoint; arg: its number; a PZ_TAG follows */
    PZ_SNAPSHOT_LINK = 167,   /* in a checkpoint; pz_link_record */
    PZ_SNAPSHOT_STRAYS = 168, /* a pz_stray_record for each, the oldest first */
};

/* A *checkpoint* is a snapshot whose calls are also in the history, so readers skip its totals. */
enum pz_snapshot_flag { PZ_CHECKPOINT = 1 };

enum pz_status { PZ_OK, PZ_ERROR, PZ_CANCELLED, PZ_UNFINISHED };

enum pz_suspension {
    PZ_AWAITS, /* its whole task stopped */
    PZ_YIELDS, /* its caller runs on */
    PZ_UNSEEN, /* it stopped running at some unknown time before this probe */
};

/* The arg of a PZ_TAG, PZ_COUNT or PZ_ATTR is its key, with its pz_value_type above that. */
enum { PZ_VALUE_TYPE_SHIFT = 24 };

enum pz_zone_flag {
    PZ_ZONE_AUTOMATIC = 1,
    PZ_ZONE_NATIVE = 2,
    PZ_ZONE_GPU = 4,
    PZ_ZONE_REGION = 8, /* DynoGraph's */
    PZ_ZONE_IREE = 16,
    PZ_ZONE_TASK = 32, /* Each call is a whole spawned task. Replay hides them unless asked. */
};

enum pz_event_flag {
    PZ_EVENT_SAMPLED = 1,       /* it is read only for the calls marked PZ_SAMPLED */
    PZ_EVENT_IN_ONE_SET = 2,    /* it is counted only while its event set is the current one */
    PZ_EVENT_ON_SOME_CORES = 4, /* some kinds of core cannot count it, and time on them is lost */
};

/* What an event's count means. */
enum pz_role {
    PZ_ROLE_COUNT,
    PZ_ROLE_OFF_CPU,      /* the event's value is a call's active time less this */
    PZ_ROLE_TIME_RUNNING, /* of a group, which goes by this event's number */
    PZ_ROLE_TIME_LOST,    /* in which that group waited for the PMU; always the next number */
    PZ_ROLE_PREEMPTED,    /* the part of the time off the CPU that was spent waiting for one */
};

enum pz_scope { PZ_SCOPE_THREAD, PZ_SCOPE_OTHER_THREADS };

/* How a thread read an event. */
enum pz_source {
    PZ_SOURCE_MISSING,
    PZ_SOURCE_THREAD_CLOCK,
    PZ_SOURCE_PERF_RING,
    PZ_SOURCE_RUSAGE,
    PZ_SOURCE_PERF_READ,
    PZ_SOURCE_REGISTER,
    PZ_SOURCE_SIMULATED,
    PZ_SOURCE_DUMMY,
    PZ_SOURCE_ALLOCATORS,
    PZ_SOURCE_PROC,
};

struct pz_chunk_record {
    uint64_t tid;
    uint64_t sequence; /* counts this thread's chunks from 0 */
    int64_t time_ns;   /* what the chunk's first probe is relative to */
    uint64_t depth;    /* open calls; PZ_OPEN records list the outermost of them */
};

struct pz_call_record {
    uint64_t id;
    int64_t start_ns;
    uint64_t steps; /* how often it has been suspended */
};

struct pz_parked_end_record {
    uint64_t id;
    int64_t end_ns;
};

/* The task's name follows, padded to a word, and then the spawner's path: a 32-bit entry for each
 * call from the outermost to the spawner itself. An entry is a zone, which has PZ_PATH_SPAWNED if
 * its call was an outermost one of a spawned task. */
struct pz_task_record {
    uint64_t spawner; /* a call, or 0 */
    uint32_t name_bytes;
    uint32_t path_length;
};

enum { PZ_MAX_PATH_LENGTH = 48 };
#define PZ_PATH_SPAWNED (UINT32_C(1) << 31)

/* What an *allocation sample* is of. In the record's arg this stands where a value has its type.
 * It is above every type, so a reader that meets it among a snapshot's values skips it. */
enum pz_sample_kind {
    PZ_SAMPLE_OF_OBJECT = 16, /* from one of Python's allocators */
    PZ_SAMPLE_OF_ARRAY,       /* the data of a NumPy array */
    PZ_SAMPLE_OF_MALLOC,

    /* These are garbage collections, whose size and weight are in nanoseconds. */
    PZ_SAMPLE_OF_YOUNG_COLLECTION,
    PZ_SAMPLE_OF_FULL_COLLECTION,
    PZ_SAMPLE_OF_EXPLICIT_COLLECTION, /* a full one that the program asked for */
    PZ_SAMPLE_KINDS_END
};

/* This flag in the arg says that a sample was certain to be taken, and stands for itself alone. */
#define PZ_EXACT_SAMPLE (UINT64_C(1) << 32)

/* The stack follows as the 32-bit ids of its frames, innermost first and padded with a 0. */
struct pz_allocation_record {
    uint64_t time_ns;
    uint64_t size;
    uint64_t weight; /* the total size that it stands for */
};

enum { PZ_ALLOCATION_FIXED_WORDS = 1 + sizeof(struct pz_allocation_record) / 8 };

struct pz_frame_record {
    uint64_t index;
    uint64_t start_ns;
    uint64_t thread; /* that marked it */
};

struct pz_launch_record {
    int64_t frame; /* or -1 */
    uint64_t call; /* the innermost at the time, or 0 */
    uint64_t thread;
    uint64_t time_ns; /* or 0, if the call, thread and time are all unknown */
    int64_t error_ns; /* the uncertainty of the start that replay gave the zone, or -1 */
};

enum pz_interval_flag { PZ_INTERVAL_ALIGNED = 1 /* its bounds come from comparing the clocks */ };

struct pz_interval_record {
    uint64_t id;
    uint64_t queue;
    uint32_t depth;
    uint32_t flags;
    uint64_t start_ns;    /* on the device's clock */
    int64_t duration_ns;  /* -1 if a PZ_INTERVAL_END is to follow */
    uint64_t earliest_ns; /* bounds for its start on the process's clock; 0 is none */
    uint64_t latest_ns;
    struct pz_launch_record launch;
};

struct pz_interval_end_record {
    uint64_t id;
    uint64_t queue;
    int64_t duration_ns; /* -1 if the device never told */
};

/* What each field means in the definition of a zone, and in that of an event. */
enum { PZ_ZONE_FIELD_NAME, PZ_ZONE_FIELD_FILE, PZ_ZONE_FIELD_LINE, PZ_ZONE_FIELD_FLAGS };
enum { PZ_EVENT_FIELD_ROLE, PZ_EVENT_FIELD_GROUP, PZ_EVENT_FIELD_SCOPE, PZ_EVENT_FIELD_FLAGS };

struct pz_definition_record {
    uint32_t fields[4];
    uint64_t text_bytes;
};

struct pz_snapshot_record {
    uint64_t copies;   /* it covers the copied blocks up to this ordinal */
    uint64_t until_ns; /* the last time in them */
    uint64_t calls;    /* that finished in them */
    uint64_t rows;     /* how many of those it keeps */
    uint64_t forgotten_threads;
};

/* Totals of the finished calls on one path of zones. */
struct pz_totals {
    uint64_t calls;
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t plain_ns;  /* the total of calls that ran in one step and counted nothing */
    uint64_t active_ns; /* this and the next two leave the plain calls out */
    uint64_t yielded_ns;
    uint64_t stall_ns;
    uint64_t statuses[PZ_UNFINISHED + 1]; /* PZ_OK is not counted */
    uint64_t unseen_calls;
    uint64_t broken_calls;
};

/* One event's totals over the same calls. */
struct pz_event_totals {
    uint64_t sum;
    uint64_t missing_calls; /* that lack the event, and are left out of the sum */
    uint64_t nonzero_calls;
};

/* A pz_event_totals for each event follows, and then for each bucket of the histogram a word
 * `bucket | calls << 16`. */
struct pz_node_record {
    uint64_t parent; /* counts the nodes from 1; 0 in a root */
    uint64_t min_ns;
    uint64_t max_ns;
    struct pz_totals totals;
};

struct pz_thread_record {
    uint64_t tid;
    uint64_t time_ns;
    uint64_t next_sequence;
    uint64_t exited;
    uint64_t error_ns; /* of a queue: the largest in its zones' starts, or -1 */
};

/* All that is known of a call that has not ended, but for its counts. */
struct pz_call_state {
    uint64_t id;
    uint64_t parent_id;
    uint64_t thread; /* that it began on */
    uint64_t task;
    uint64_t start_ns;
    uint64_t covered_ns; /* the time in which at least one child was open */
    uint64_t paused_ns;  /* between steps */
    uint64_t yielded_ns; /* the part of that in which its caller ran on */
    uint64_t steps;
    uint32_t zone;
    uint32_t depth;
    uint32_t flags;      /* pz_call_flag */
    uint32_t suspension; /* the latest pz_suspension */
    uint64_t covered_since_ns;
    uint64_t paused_since_ns;
};

enum pz_call_flag {
    PZ_CALL_HIDDEN = 1,  /* it began outside the window, or nothing is known of it */
    PZ_CALL_UNSEEN = 2,  /* nobody knows when it was running: no active time, no counts */
    PZ_CALL_BROKEN = 4,  /* some of its records are lost: no self time either */
    PZ_CALL_OMITTED = 8, /* hidden, and what is in it belongs to the call below */
    PZ_CALL_ENDED = 16,
    PZ_CALL_SAMPLED = 32,
    PZ_CALL_MAY_YIELD = 64, /* unseen, so that its caller may have run at any time in it */
};

struct pz_open_record {
    uint64_t running;   /* 1: on the stack of the thread last named; 0: suspended */
    uint64_t enclosing; /* the call whose self time it is taking, or 0 */
    uint64_t node;      /* counted from 1 */
    struct pz_call_state state;
};

/* One call. -1 is a value that was not measured. */
struct pz_row_record {
    int64_t call_id;
    int64_t parent_id;
    int64_t thread;
    int64_t start_ns;
    int64_t duration_ns;
    int64_t self_ns;
    int64_t active_ns;
    int64_t stall_ns;
    int32_t zone;
    int32_t depth;
    int32_t cpu;
    int32_t node;
    int32_t status;
    int32_t exception;
};

/* The end of a call, some of whose earlier steps may still be to come. */
struct pz_stray_record {
    uint64_t id;
    uint64_t end_ns;
    uint64_t outcome;    /* its PZ_OUTCOME, or 0 */
    uint64_t is_counted; /* in the totals */
};

/* What a call hands down to those inside it. replay/lineage.h explains it. */
struct pz_link_record {
    uint64_t id;
    uint64_t above;  /* its parent, or else its spawner, or else 0 */
    uint32_t minute; /* since the Unix epoch */
    uint32_t unit;   /* a pz_unit */
    uint32_t flags;  /* pz_link_flag */
    uint16_t labels[6];
};

_Static_assert(sizeof(struct pz_link_record) == 40, "link record");
_Static_assert(sizeof(struct pz_node_record) == 128, "node record");
_Static_assert(sizeof(struct pz_open_record) == 128, "open record");
_Static_assert(sizeof(struct pz_row_record) == 88, "row record");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");
_Static_assert(sizeof(struct pz_file_header) == PZ_HEADER_WORDS * 8, "file header");
_Static_assert(sizeof(struct pz_block_header) == PZ_HEADER_WORDS * 8, "block header");
_Static_assert(sizeof(struct pz_packed_index) == 144, "packed index");
_Static_assert(sizeof(struct pz_chunk_record) == 32, "chunk record");
_Static_assert(sizeof(struct pz_call_record) == 24, "call record");
_Static_assert(sizeof(struct pz_interval_record) == 96, "interval record");
_Static_assert(sizeof(struct pz_definition_record) == 24, "definition record");

static inline bool pz_is_process_file(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && !strcmp(suffix, PZ_FILE_SUFFIX);
}

/* How many 64-bit words it takes to hold so many bytes. */
static inline size_t pz_words_for(size_t bytes) { return (bytes + 7) / 8; }

/* Makes a short record of two fields. */
static inline uint64_t pz_short(enum pz_kind kind, uint32_t a, uint32_t b)
{
    return (uint64_t)kind | (uint64_t)a << 8 | (uint64_t)b << 32;
}

/* Makes a short record of one 56-bit value. */
static inline uint64_t pz_wide(enum pz_kind kind, uint64_t value)
{
    return (uint64_t)kind | value << 8;
}

/* These two make a PZ_COUNTER in two steps, of which the first can be taken ahead of time. */
static inline uint64_t pz_counter_head(uint32_t event) { return pz_wide(PZ_COUNTER, event); }
static inline uint64_t pz_counter(uint64_t head, uint64_t increase)
{
    return head | increase << 16;
}

/* Makes the first word of a long record. */
static inline uint64_t pz_long(enum pz_kind kind, size_t words, uint64_t arg)
{
    return (uint64_t)kind | (uint64_t)words << 8 | arg << 24;
}

static inline uint64_t pz_value_arg(uint32_t key, enum pz_value_type type)
{
    return key | (uint64_t)type << PZ_VALUE_TYPE_SHIFT;
}

/* The arg of one sample. Its lowest 24 bits count the samples that a record is made of. */
static inline uint64_t pz_sample_arg(enum pz_sample_kind kind, bool is_exact)
{
    return 1 | (uint64_t)kind << PZ_VALUE_TYPE_SHIFT | (is_exact ? PZ_EXACT_SAMPLE : 0);
}

/* These take a record's first word apart. */
static inline unsigned pz_kind_of(uint64_t word) { return word & 0xff; }
static inline uint32_t pz_a_of(uint64_t word) { return word >> 8 & PZ_MAX_ID; }
static inline uint32_t pz_b_of(uint64_t word) { return (uint32_t)(word >> 32); }
static inline uint64_t pz_wide_of(uint64_t word) { return word >> 8; }
static inline uint64_t pz_arg_of(uint64_t word) { return word >> 24; }

/* A *sampled task* is both fields of a PZ_SAMPLED_TASK as one number, with `a` above `b`. */
#define PZ_MAIN_GREENLET (UINT64_C(1) << 32)

static inline uint64_t pz_sampled_task_record(uint64_t task)
{
    return pz_short(PZ_SAMPLED_TASK, task & PZ_MAIN_GREENLET ? 1 : 0, (uint32_t)task);
}

static inline uint64_t pz_sampled_task_of(uint64_t word)
{
    return pz_b_of(word) | (pz_a_of(word) & 1 ? PZ_MAIN_GREENLET : 0);
}

/* The size of the record that starts with this word. In a damaged file it can be 0. */
static inline size_t pz_words_of(uint64_t word)
{
    return pz_kind_of(word) < PZ_FIRST_LONG ? 1 : word >> 8 & 0xffff;
}

/* The thread number that stands for one lane of a GPU queue. */
static inline uint64_t pz_queue(uint32_t name, uint32_t lane)
{
    return PZ_SHARED_THREAD | (uint64_t)name << PZ_LANE_BITS | lane;
}

static inline uint32_t pz_queue_name(uint64_t queue) { return queue >> PZ_LANE_BITS & PZ_MAX_ID; }

static inline int pz_is_queue(uint64_t thread)
{
    return thread / PZ_SHARED_THREAD == 1 && thread != PZ_SHARED_THREAD;
}

/* A call's id is the position of its PZ_BEGIN: the serial of the block, and the word in it. */
static inline uint64_t pz_call_id(uint64_t serial, size_t word)
{
    return serial * PZ_BLOCK_WORDS + word;
}

#endif
