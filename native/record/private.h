/* What the library exports for the CPython extension. The two are built and shipped together, so
 * none of this is a stable interface; programs use perfzone.h. */
#ifndef PZ_PRIVATE_H
#define PZ_PRIVATE_H

#include <stdbool.h>

#include "counters/defaults.h"
#include "support/error.h"

/* Past a limit, recording goes on with one warning. docs/marking.md lists them for users. */
enum {
    PZ_MAX_NAME_BYTES = 16384,
    PZ_MAX_ZONES = 65536,
    PZ_MAX_DEPTH = 262144,
    PZ_MAX_TAG_BYTES = 4096,
    PZ_MAX_ATTRS = 64,
    PZ_MAX_ATTR_BYTES = 16384, /* of all attributes together */
    PZ_MAX_THREAD_NAME_BYTES = 256,
    PZ_MAX_TASK_NAME_BYTES = 128,
    PZ_MAX_HISTORY = 1000000,
    PZ_MAX_GPU_TAG_WORDS = 4096, /* of one zone, with the attributes */
};

struct pz_text {
    const char *bytes;
    size_t size;
};

struct pz_value {
    uint32_t key; /* a string */
    enum pz_value_type type;
    uint64_t bits;    /* the number, or the size of the text */
    const char *text; /* borrowed */
};

/* ---- Starting and stopping ---- */

/* As the output, this asks for a file that is in no directory and goes with the process. */
#define PZ_IN_MEMORY "/dev/null/memory"

/* An option goes by the name of its environment variable. Empty text asks for its default. */
struct pz_option {
    const char *variable;
    const char *text;
};

/* The options of one recording. settings.h lists those that the recorder reads; it ignores others.
 */
struct pz_options {
    const struct pz_option *given;
    size_t count;
    bool rest_from_environment; /* If not, an option that is not given has its default. */
};

/* Checks the options and reserves the directory, without recording. */
PZ_EXPORT bool pz_private_claim(const struct pz_options *options, struct pz_error *error);
PZ_EXPORT bool pz_private_start(const struct pz_options *options, struct pz_error *error);
PZ_EXPORT void pz_private_stop(void);

/* Moves the files that killed processes left on this node's disk into the recording. */
PZ_EXPORT bool pz_private_gather(const struct pz_options *options, struct pz_error *error);

/* Opens a recording that the environment or a fork left for the first zone to open. Returns false
 * if there is no recording; else the two texts describe it until the next start. */
PZ_EXPORT bool pz_private_running(const char **directory, const char **run_id);

/* A path by which this process can open the running recording's file. */
PZ_EXPORT const char *pz_private_file(void);

/* Lets a reader see all that has been recorded, even where writes are buffered. */
PZ_EXPORT void pz_private_flush(void);

PZ_EXPORT void pz_private_set_enabled(bool enabled);
PZ_EXPORT bool pz_private_is_enabled(void);
PZ_EXPORT void pz_private_set_gpu_enabled(bool enabled);
PZ_EXPORT bool pz_private_is_gpu_enabled(void);

/* Records what a zone of Python costs. `run` makes this many calls of one, and is called several
 * times unless it returns false. None of them is recorded. */
enum { PZ_CALIBRATION_CALLS = 32 };
typedef bool pz_calibration_run(void *argument);
PZ_EXPORT void pz_private_calibrate(uint64_t context, pz_calibration_run *run, void *argument);

/* ---- Names ---- */

/* 0 past the limit. */
PZ_EXPORT uint32_t pz_private_string(struct pz_text text);
PZ_EXPORT uint32_t pz_private_zone(struct pz_text name, const char *file, uint32_t line,
                                   uint32_t flags);

/* Valid for the life of the process. Empty if there is no such string. */
PZ_EXPORT struct pz_text pz_private_string_text(uint32_t string);

/* Stops recording a zone, and has readers leave out its calls so far. False if it is too late. */
PZ_EXPORT bool pz_private_omit(uint32_t zone);

/* Adds `key=value` to what the recording says of the process. */
PZ_EXPORT void pz_private_note(const char *key, struct pz_text value);

PZ_EXPORT void pz_private_warn(const char *message);

/* Says, once in a recording, that `name` came past a limit. */
PZ_EXPORT void pz_private_too_many_names(struct pz_text name);

/* Between these two, the time is shown as the recorder's and its counts are nobody's. */
struct pz_overhead {
    struct pz_reading pending; /* the user's counts that were still to be recorded */
    int64_t start_ns;          /* moved back by the stalls that were */
    int64_t last_probe_ns;     /* 0 if the thread was not recording */
    bool outermost;            /* and has read the named events */
};
PZ_EXPORT struct pz_overhead pz_private_overhead_begin(void);
PZ_EXPORT void pz_private_overhead_end(struct pz_overhead overhead);

/* ---- Calls ---- */

/* An end names its begin by zone and key. A key is an address, or a multiple of 8, with flags. */
enum pz_key_flag {
    PZ_KEY_RESUMABLE = 1, /* it can be suspended, so others may end before it */
    PZ_KEY_PAIRED = 2,    /* the end is certain to bring the same key, and to come just once */
    PZ_KEY_NATIVE = 4,
};

/* While no recording runs, a caller may skip the calls below: an end does nothing, and a begin only
 * sets its zone's flag. */
struct pz_idling {
    const uint64_t *generation; /* odd during a recording */
    bool *begun_unseen;
};
PZ_EXPORT struct pz_idling pz_private_idling(void);

/* `context` changes whenever the interpreter may have switched to another task or stack. If it is
 * not the thread's, these three do nothing and return false: the caller is to bring the thread's
 * calls up to date, set the context, and try again. */
PZ_EXPORT bool pz_private_begin(uint32_t zone, uint64_t key, uint64_t context);
PZ_EXPORT bool pz_private_end(uint32_t zone, uint64_t key, uint64_t context);
PZ_EXPORT bool pz_private_has_context(uint64_t context);

/* Returns whether the thread has been given a name. */
PZ_EXPORT bool pz_private_set_context(uint64_t context);

PZ_EXPORT void pz_private_fail(uint32_t zone, uint64_t key, enum pz_status status,
                               const char *exception);

/* The duration of the call that this thread has just ended, or -1 if it was not recorded. */
PZ_EXPORT int64_t pz_private_last_duration(uint64_t key);

PZ_EXPORT bool pz_private_is_innermost(uint64_t key);

/* Says that the call with this key, just begun, may stop and go on unseen. */
PZ_EXPORT void pz_private_unwatch(uint64_t key);

/* ---- Steps and tasks ---- */

/* Calls that are open but not running. Start from {0}. */
struct pz_suspended {
    struct pz_open_call *calls;
    uint32_t count;
    uint32_t capacity;
    uint64_t recording;
    uint64_t cross_thread_ends_seen;
};

/* A place on the thread's stack; {0} is its bottom. */
struct pz_mark {
    uint64_t recording;
    uint64_t depth;
    uint64_t call; /* the innermost, or 0 */
};
PZ_EXPORT struct pz_mark pz_private_mark(void);

/* Each takes calls off the thread: the one with this key and all inside it, or all above a mark. */
PZ_EXPORT void pz_private_suspend(uint64_t key, enum pz_suspension how, struct pz_suspended *into);
PZ_EXPORT void pz_private_suspend_above(struct pz_mark mark, enum pz_suspension how,
                                        struct pz_suspended *into);

/* With a key, and no calls to resume, it opens an unrecorded call for pz_private_suspend to find.
 */
PZ_EXPORT void pz_private_resume(uint32_t zone, uint64_t key, struct pz_suspended *from);

/* Frees calls that will never be resumed, though their ends may still come. */
PZ_EXPORT void pz_private_abandon(struct pz_suspended *suspended);

struct pz_task {
    uint64_t id; /* 0 for none */
    struct pz_task_record record;
    char name[PZ_MAX_TASK_NAME_BYTES];
    uint64_t recording; /* that the spawner's id belongs to */
};

/* Calls that begin from now on belong to this task, and are not inside those of another. */
PZ_EXPORT void pz_private_set_task(const struct pz_task *task);

/* `kind` is PZ_TAG or PZ_COUNT. */
PZ_EXPORT void pz_private_annotate(enum pz_kind kind, const struct pz_value *value);

/* A value of type PZ_NONE removes the attribute. */
PZ_EXPORT void pz_private_set_attr(const struct pz_value *value);

/* An empty name settles for the kernel's. */
PZ_EXPORT void pz_private_name_thread(struct pz_text name);

/* Copies the name of the recording's thread of that number, and returns its size; or -1. */
PZ_EXPORT int pz_private_thread_name(uint64_t thread, char name[PZ_MAX_THREAD_NAME_BYTES]);

/* ---- Frames ---- */

/* Ends a frame, and returns the index of the next. */
PZ_EXPORT int64_t pz_private_frame(void);

/* -1 before the first. */
PZ_EXPORT int64_t pz_private_frame_index(void);

/* Reports on the newest frames that began at `from_ns` or later. False without memory. */
struct pz_frame_report;
PZ_EXPORT bool pz_private_read_history(uint64_t from_ns, size_t last,
                                       struct pz_frame_report *report);
PZ_EXPORT void pz_private_set_history(size_t frames);
PZ_EXPORT void pz_private_clear_history(void);

/* ---- GPU zones ---- */

/* What is known of a zone before its times are. A copy needs only the tags in use. */
struct pz_gpu_zone {
    uint64_t recording;
    struct pz_launch_record launch;
    uint32_t zone;
    size_t tag_words;
    uint64_t tags[PZ_MAX_GPU_TAG_WORDS];
};

/* False if the zone is not to be recorded. */
PZ_EXPORT bool pz_private_gpu_launch(struct pz_gpu_zone *launched, uint32_t zone,
                                     const struct pz_value *tags, size_t tag_count);

/* The first lane of the queue of that name. */
PZ_EXPORT uint64_t pz_private_gpu_queue(struct pz_text name);

/* Records a zone that the program has timed itself. */
PZ_EXPORT void pz_private_gpu_add(const struct pz_gpu_zone *zone, uint64_t queue, uint32_t depth,
                                  uint64_t start_ns, int64_t duration_ns, int64_t frame,
                                  bool on_cpu_clock);

/* Fills in the id, and the bounds unless they are aligned. Returns the id, or 0. */
PZ_EXPORT uint64_t pz_private_gpu_begin(const struct pz_gpu_zone *zone,
                                        struct pz_interval_record interval);
PZ_EXPORT void pz_private_gpu_end(const struct pz_gpu_zone *zone,
                                  struct pz_interval_end_record ending);

enum pz_gpu_loss {
    PZ_GPU_UNRESOLVED,
    PZ_GPU_SKIPPED, /* its queue could not take a timestamp */
    PZ_GPU_LATE,    /* for the history alone */
    PZ_GPU_LOSSES
};
PZ_EXPORT void pz_private_gpu_lose(const struct pz_gpu_zone *zone, enum pz_gpu_loss why);
PZ_EXPORT void pz_private_gpu_losses(uint64_t counts[PZ_GPU_LOSSES]);

#endif
