/* The recorder's interface to the rest of perfzone: the CPython extension, and the C API and hooks.
 * They are built and shipped together, so none of this is stable; programs use perfzone.h.
 *
 * A zone is a marked piece of code, and a call is one run of it. Unless it says otherwise, any
 * thread may call any function here, and the function takes the recorder's lock if it needs to.
 */
#ifndef PZ_PRIVATE_H
#define PZ_PRIVATE_H

#include <stdbool.h>

#include "counters/defaults.h"
#include "support/error.h"

/* Past a limit, recording goes on with one warning. docs/reference/marking.md lists them for users.
 */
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

/* Borrowed UTF-8, which need not end in a NUL. */
struct pz_text {
    const char *bytes;
    size_t size;
};

/* A tag, a count or an attribute. */
struct pz_value {
    uint32_t key; /* from pz_private_string */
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

/* The options of one recording. base/settings.h lists those that the recorder reads, and it ignores
 * the others. */
struct pz_options {
    const struct pz_option *given;
    size_t count;
    bool rest_from_environment; /* If not, an option that is not given has its default. */
};

/* Checks the options and reserves the directory, without recording. */
PZ_EXPORT bool pz_private_claim(const struct pz_options *options, struct pz_error *error);
PZ_EXPORT bool pz_private_start(const struct pz_options *options, struct pz_error *error);
PZ_EXPORT void pz_private_stop(void);

/* The value of this variable tells a child process more of the recording that was last claimed or
 * started than its options do. It is empty if there is none, and valid until the next call. */
#define PZ_TICKET_VARIABLE "_PERFZONE_TICKET"
PZ_EXPORT const char *pz_private_ticket(void);

/* Tidies a claimed directory once the program has ended. That includes moving in the files that
 * killed processes left on this node's disk. */
PZ_EXPORT bool pz_private_gather(const struct pz_options *options, struct pz_error *error);

/* Returns whether a recording is running. If the environment or a fork left its file for the first
 * zone to open, this opens it. The two texts describe the recording until the next start. */
PZ_EXPORT bool pz_private_running(const char **directory, const char **run_id);

/* A path by which this process can open the running recording's file. */
PZ_EXPORT const char *pz_private_file(void);

/* Lets a reader see all that has been recorded, even where writes are buffered. */
PZ_EXPORT void pz_private_flush(void);

/* Whether `perfzone ctl` has paused the recording. A pause that has just begun may not show yet. */
PZ_EXPORT bool pz_private_is_paused(void);

/* Sets what to call once `perfzone attach` has let go of the recording that it began. That is then
 * paused, and should be stopped. The call comes from inside any mark, on any thread. */
PZ_EXPORT void pz_private_on_release(void (*callback)(void));

/* These switches outlive a recording. While one is off, new calls or GPU zones are left out. */
PZ_EXPORT void pz_private_set_enabled(bool enabled);
PZ_EXPORT bool pz_private_is_enabled(void);
PZ_EXPORT void pz_private_set_gpu_enabled(bool enabled);
PZ_EXPORT bool pz_private_is_gpu_enabled(void);

/* Measures what a zone costs in Python, and notes that in the recording. `run` is to make this many
 * empty calls, none of which is recorded. It is called several times, unless it returns false. */
enum { PZ_CALIBRATION_CALLS = 32 };
typedef bool pz_calibration_run(void *argument);
PZ_EXPORT void pz_private_calibrate(uint64_t context, pz_calibration_run *run, void *argument);

/* ---- Names ---- */

/* These return the number of a string or a zone, and add it if it is new. Past the limit they
 * return 0, which as a zone is PZ_OVERFLOW_ZONE. */
PZ_EXPORT uint32_t pz_private_string(struct pz_text text);
PZ_EXPORT uint32_t pz_private_zone(struct pz_text name, const char *file, uint32_t line,
                                   uint32_t flags);

/* The text is valid for the life of the process. It is empty if there is no such string. */
PZ_EXPORT struct pz_text pz_private_string_text(uint32_t string);

/* Stops recording a zone, and has readers leave out its calls so far. Returns false if that is no
 * longer possible, as when the size limit has made the recorder aggregate calls. */
PZ_EXPORT bool pz_private_omit(uint32_t zone);

/* Adds `key=value` to what the recording says of the process. */
PZ_EXPORT void pz_private_note(const char *key, struct pz_text value);

/* Gives the user a warning, unless it has been given before, and keeps it in the recording. */
PZ_EXPORT void pz_private_warn(const char *message);

/* Warns, once in a recording, that there was no room for `name`. */
PZ_EXPORT void pz_private_too_many_names(struct pz_text name);

/* ---- Recorder overhead ---- */

/* What pz_private_overhead_end needs to know of the beginning. */
struct pz_overhead {
    struct pz_reading pending; /* the program's counts that were still to be recorded */
    int64_t start_ns;          /* moved back by any earlier overhead that is not yet written */
    int64_t last_probe_ns;     /* 0 if the thread was not recording */
    bool read_events; /* The named events were read, which only the outermost of nested spans does.
                       */
};

/* Between these two, the time is shown as the recorder's own, and the counts go to no call. */
PZ_EXPORT struct pz_overhead pz_private_overhead_begin(void);
PZ_EXPORT void pz_private_overhead_end(struct pz_overhead overhead);

/* Takes a block out of the counts of allocations. The interpreter has made it since the thread's
 * last probe, only so as to pass it to perfzone. */
PZ_EXPORT void pz_private_discount_block(size_t bytes);

/* ---- Calls ---- */

/* An end names its begin by zone and key. A key is an address, or another multiple of 8, with these
 * flags in its low bits. */
enum pz_key_flag {
    PZ_KEY_RESUMABLE = 1, /* The call can be suspended, so calls around it may end first. */
    PZ_KEY_PAIRED = 2,    /* The end is certain to bring the same key, and to come just once. */
    PZ_KEY_NATIVE = 4,    /* The recorder made the key, for a call from C. */

    /* All three together mark a *roaming* call, which any thread may end, once. Its key is never
     * used again, and it is parked rather than suspended. */
    PZ_KEY_ROAMING = 7,
};

/* While no recording runs, a caller may skip the functions below. An end would do nothing, and a
 * begin would only set its zone's flag in `begun_unseen`, which the caller must then do itself. */
struct pz_idling {
    const uint64_t *generation; /* odd during a recording */
    bool *begun_unseen;         /* by zone */
};
PZ_EXPORT struct pz_idling pz_private_idling(void);

/* `context` identifies the execution context, and changes whenever the interpreter may have
 * switched to another task or stack. If it is not the thread's, these three do nothing and return
 * false. The caller is then to bring the thread's calls up to date, set the context, and try
 * again. */
PZ_EXPORT bool pz_private_begin(uint32_t zone, uint64_t key, uint64_t context);
PZ_EXPORT bool pz_private_end(uint32_t zone, uint64_t key, uint64_t context);
PZ_EXPORT bool pz_private_has_context(uint64_t context);

/* Sets the thread's context. Returns false if the thread is recording and has not yet been
 * named. */
PZ_EXPORT bool pz_private_set_context(uint64_t context);

/* Ends a call with a status other than PZ_OK. `exception` is the name of its type, or NULL. */
PZ_EXPORT void pz_private_fail(uint32_t zone, uint64_t key, enum pz_status status,
                               const char *exception);

/* The duration of the call that this thread has just ended, or -1 if it was not recorded. */
PZ_EXPORT int64_t pz_private_last_duration(uint64_t key);

PZ_EXPORT bool pz_private_is_innermost(uint64_t key);

/* Says that the call with this key, which has just begun, may be suspended and resumed without the
 * recorder being told: at an `await`, or if `may_yield` also at a `yield`. */
PZ_EXPORT void pz_private_unwatch(uint64_t key, bool may_yield);

/* ---- Steps and tasks ---- */

/* Calls that are open but not running. Start from {0}. */
struct pz_suspended {
    struct pz_open_call *calls;
    uint32_t count;
    uint32_t capacity;
    uint64_t recording;              /* in which they were suspended */
    uint64_t cross_thread_ends_seen; /* by their thread, at that time */
};

/* A place on the thread's stack; {0} is its bottom. */
struct pz_mark {
    uint64_t recording;
    uint64_t depth;
    uint64_t call; /* the id of the innermost recorded call that is not a task call, or 0 */
};
PZ_EXPORT struct pz_mark pz_private_mark(void);

/* Each takes calls off the thread: the one with this key and all inside it, or all above a mark. */
PZ_EXPORT void pz_private_suspend(uint64_t key, enum pz_suspension how, struct pz_suspended *into);
PZ_EXPORT void pz_private_suspend_above(struct pz_mark mark, enum pz_suspension how,
                                        struct pz_suspended *into);

/* Puts the calls back on the thread. If there are none and a key is given, it opens an unrecorded
 * call for pz_private_suspend to find. */
PZ_EXPORT void pz_private_resume(uint32_t zone, uint64_t key, struct pz_suspended *from);

/* Puts just the call with this key back on the thread, if it is among those, or else parked. */
PZ_EXPORT void pz_private_resume_one(uint64_t key, struct pz_suspended *from);

/* Frees calls that will never be resumed, though their ends may still come. */
PZ_EXPORT void pz_private_abandon(struct pz_suspended *suspended);

/* An asyncio task, a greenlet, or a job of a thread pool. */
struct pz_task {
    uint64_t id; /* 0 for none */
    struct pz_task_record record;
    uint64_t recording;  /* that the link to its spawner belongs to */
    uint64_t created_by; /* the task call of the task whose spawner it has inherited, or 0 */
    char name[PZ_MAX_TASK_NAME_BYTES];
    uint32_t path[PZ_MAX_PATH_LENGTH];
};

/* Calls that begin from now on belong to this task, and are not inside those of another. It is NULL
 * for none. `sampled` is what stack samples know the running code as, or 0. */
PZ_EXPORT void pz_private_set_task(const struct pz_task *task, uint64_t sampled);

/* Whether any call is on the thread's stack. This never makes the thread join a recording. */
PZ_EXPORT bool pz_private_has_open_calls(void);

/* Gives a new task its spawner and that one's path. The spawner is the innermost visible call above
 * `base`, or else the spawner of the thread's task. Returns whether there is one. */
PZ_EXPORT bool pz_private_link_task(struct pz_task *task, struct pz_mark base);

/* A task that has a spawner is a call of the zone with PZ_ZONE_TASK. The first of these returns
 * false if that call is not recorded, and it then needs no end. */
PZ_EXPORT bool pz_private_begin_task_call(const struct pz_task *task, uint64_t key);
PZ_EXPORT void pz_private_end_task_call(uint64_t key, enum pz_status status);

/* Adds a tag or a count to the thread's innermost call. `kind` is PZ_TAG or PZ_COUNT. */
PZ_EXPORT void pz_private_annotate(enum pz_kind kind, const struct pz_value *value);

/* Sets an attribute of the process. A value of type PZ_NONE removes it. */
PZ_EXPORT void pz_private_set_attr(const struct pz_value *value);

/* Names the calling thread. With an empty name, it keeps the kernel's and counts as named. */
PZ_EXPORT void pz_private_name_thread(struct pz_text name);

/* Copies the name of the recording's thread of that number, and returns its size, or -1 if the name
 * is not known. */
PZ_EXPORT int pz_private_thread_name(uint64_t thread, char name[PZ_MAX_THREAD_NAME_BYTES]);

/* ---- Ranges that are received from NVTX and ITT ---- */

/* Begins a call for C, with a key of the caller's, which pz_end then ends. Returns false if there
 * is no recording, and the call then needs no end. */
PZ_EXPORT bool pz_private_begin_range(uint32_t zone, uint64_t key);

/* Call this before a roaming call of that zone begins. If the innermost calls are roaming ones, and
 * are many or have one of this zone, it parks them, as running beside the new call. */
PZ_EXPORT void pz_private_park_concurrent(uint32_t zone);

/* What Python knows of the code that is beginning or ending a range. */
struct pz_range_caller {
    uintptr_t task;  /* a number for the running task, greenlet or coroutine, or 0 */
    uintptr_t block; /* the generator's or coroutine's frame whose `with` is calling, or 0 */
    bool is_unwatched, may_yield; /* of a begin, as for pz_private_unwatch */
};

/* Any thread may call these, whether or not it has the GIL or is Python's at all. */
struct pz_range_hooks {
    /* This also brings the thread's calls up to date, if it can. */
    struct pz_range_caller (*find_caller)(bool is_begin);

    /* Whether that block's frame is running on this thread, or may be. */
    bool (*is_running)(uintptr_t block);

    /* As pz_private_zone, with the place of the Python code that is marking a range, if any is. */
    uint32_t (*make_zone)(struct pz_text name, uint32_t flags);
};

/* The library that receives the ranges and Python's extension meet here, as either may be loaded
 * first, or alone. The fields are read and written whole. */
struct pz_reception {
    const uint64_t *generation; /* odd during a recording */
    const struct pz_range_hooks *hooks;
    bool is_closed;  /* The recording that asked for ranges is over. */
    bool is_noted;   /* The recording says that it has had a range. */
    bool has_paused; /* ITT has switched the calls off, which must not outlast that recording. */
};
PZ_EXPORT struct pz_reception *pz_private_reception(void);

/* ---- Allocation samples ---- */

enum { PZ_MAX_SAMPLED_FRAMES = 96 };

/* Gives the ids of the calling thread's frames, innermost first, and returns how many there are. It
 * is called from inside an allocator. Without one, samples have no stacks. */
typedef size_t pz_stack_reader(uint32_t ids[PZ_MAX_SAMPLED_FRAMES]);
PZ_EXPORT void pz_private_set_stack_reader(pz_stack_reader *read_stack);

/* These are for a stack reader alone, which knows each frame by a hash. They return its id, or 0 if
 * it has yet to be added or cannot be. The text is the file, a NUL and the function. */
PZ_EXPORT uint32_t pz_private_find_frame(uint64_t hash);
PZ_EXPORT uint32_t pz_private_add_frame(uint64_t hash, struct pz_text file_and_function,
                                        uint32_t line);

/* Whether the calling thread takes allocation samples now, and they have stacks. */
PZ_EXPORT bool pz_private_samples_stacks(void);

/* Offers a garbage collection that has just ended as a sample. */
PZ_EXPORT void pz_private_sample_collection(enum pz_sample_kind kind, uint64_t duration_ns);

/* ---- Frames ---- */

/* Ends a frame, and returns the index of the next. */
PZ_EXPORT int64_t pz_private_frame(void);

/* The index of the present frame, or -1 before the first. */
PZ_EXPORT int64_t pz_private_frame_index(void);

/* Reports on the newest `last` frames that began at `from_ns` or later. Returns false without
 * memory. */
struct pz_frame_report;
PZ_EXPORT bool pz_private_read_history(uint64_t from_ns, size_t last,
                                       struct pz_frame_report *report);

/* Sets how many frames the history keeps. */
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

/* Fills in `launched`, with the attributes and tags. Returns false if the zone is not to be
 * recorded. */
PZ_EXPORT bool pz_private_gpu_launch(struct pz_gpu_zone *launched, uint32_t zone,
                                     const struct pz_value *tags, size_t tag_count);

/* Returns the number of the first lane of the queue with that name. */
PZ_EXPORT uint64_t pz_private_gpu_queue(struct pz_text name);

/* Records a zone that the program has timed itself. */
PZ_EXPORT void pz_private_gpu_add(const struct pz_gpu_zone *zone, uint64_t queue, uint32_t depth,
                                  uint64_t start_ns, int64_t duration_ns, int64_t frame,
                                  bool on_cpu_clock);

/* Records an interval. It fills in the id, and also the bounds unless the interval has the flag
 * PZ_INTERVAL_ALIGNED. Returns the id, or 0 if the interval was not recorded. */
PZ_EXPORT uint64_t pz_private_gpu_begin(const struct pz_gpu_zone *zone,
                                        struct pz_interval_record interval);

/* Gives the duration of an interval that was recorded without one. */
PZ_EXPORT void pz_private_gpu_end(const struct pz_gpu_zone *zone,
                                  struct pz_interval_end_record ending);

/* Why a GPU zone is missing. */
enum pz_gpu_loss {
    PZ_GPU_UNRESOLVED, /* The device never gave its times. */
    PZ_GPU_SKIPPED,    /* Its queue could not take a timestamp. */
    PZ_GPU_LATE,       /* It is in the file, but came after the history had dropped its frame. */
    PZ_GPU_LOSSES
};

/* The first counts a lost zone, and the second gives the recording's counts so far. */
PZ_EXPORT void pz_private_gpu_lose(const struct pz_gpu_zone *zone, enum pz_gpu_loss why);
PZ_EXPORT void pz_private_gpu_losses(uint64_t counts[PZ_GPU_LOSSES]);

#endif
