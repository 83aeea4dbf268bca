/* Decides when to capture a thread's native stack, and which sample it belongs to.
 *
 * A blocked thread is unwound where it lies. A running thread must be interrupted, so each has a
 * budget, and a Python thread is captured only where it seems to be in a long call to native code.
 *
 * A capture comes a little after the Python stack was read, and the thread may have moved on. If it
 * is running beside the sampler, its Python instruction is read over and over until the capture has
 * come. Otherwise it must stay at one instruction for many ticks, before and after the capture,
 * and several captures must agree.
 */
#include "sampler/native_stacks.h"

#include <errno.h>
#include <stdlib.h>

#include "sampler/captures.h"
#include "sampler/memory.h"
#include "sampler/unwind.h"
#include "sampler/writer.h"
#include "support/map.h"
#include "support/system.h"
#include "support/text.h"

enum {
    BUDGET_DIVISOR = 100,   /* Captures may take one part in so many of a thread's time. */
    MAX_CREDIT_NS = 300000, /* A thread may save up this much. */
    WATCH_NS = 3 * PZ_CAPTURE_DELAY_NS,
    MAX_UNWATCHED_NS = 20000, /* the longest gap between two readings of the instruction */
    LONG_STAY_TICKS = 6,   /* After this many at one instruction, a capture need not be watched, */
    SURE_STAY_TICKS = 100, /* and after this many, no others need confirm it. */
    AGREEING_CAPTURES = 3,
    EVENT_IDLE_NS = 100000000, /* An event is closed if it has not been armed for this long. */
    BLOCKED_STACK_BYTES = 32768,
    KNOWN_SITES = 256,
};

struct captured {
    pz_stack_id stack;
    uint64_t rule_start; /* of its innermost frame */
};

struct native_thread {
    pid_t tid;
    struct pz_capture_event *event;
    int64_t armed_at_ns;
    uint64_t armed_tick; /* 0 unless the event is armed */
    int64_t credit_ns, credited_at_ns;

    /* A Python thread's stay at one instruction. */
    uint64_t seen_tick;
    unsigned stay_ticks;
    pz_stack_id python_stack;
    pz_stack_id captured_stack; /* the latest of this stay that is certain, or 0 */
    struct captured unwatched;  /* the latest that was not watched */
    unsigned agreeing_captures; /* how many in a row were like that one */

    /* For a thread without Python: the sample that waits for its capture, if it has a weight, and
     * the ticks since then, for which the next sample will stand. */
    struct pz_sample_record held;
    int64_t clock_offset_ns;
    uint64_t skipped_weight_ns;
};

struct pz_native {
    struct pz_samples_file *file;
    uint32_t generation;
    struct pz_libraries libraries;
    uint64_t tick;
    bool is_refused;
    struct pz_map threads;          /* by tid */
    struct pz_vector event_holders; /* the threads that have an event open */
    pz_stack_id sites[KNOWN_SITES]; /* Python stacks below which native frames were last found */
};

/* ---- From frames to a stack ---- */

static pz_string_id name_of(struct pz_native *native, const struct pz_mapping *library)
{
    if (library->is_usable)
        return pz_samples_path(native->file, library->path);
    /* Without a size and a time beside the path, no reader looks for names in that file. */
    return pz_samples_string(native->file, library->path, strlen(library->path));
}

/* How many of the outermost frames are only the interpreter's way of calling an extension. */
static size_t count_call_frames(const struct pz_native_frames *found)
{
    for (size_t count = 0; count < found->count; count++) {
        const struct pz_mapping *library = found->frames[found->count - 1 - count].library;
        if (library != found->boundary_library)
            return library->is_libc ? 0 : count;
    }
    return 0;
}

static pz_stack_id add_frames(struct pz_native *native, pz_stack_id stack,
                              const struct pz_native_frames *found)
{
    const struct pz_mapping *library = NULL;
    struct pz_stack_record record = {.caller = stack};
    for (size_t at = found->count - count_call_frames(found); at-- > 0;) {
        if (found->frames[at].library != library) {
            library = found->frames[at].library;
            record.file = name_of(native, library);
        }
        record.offset = found->frames[at].offset;
        record.caller = pz_samples_stack(native->file, &record);
        if (!record.caller)
            return stack;
    }
    return record.caller;
}

static void unwind_below(struct pz_native *native, const struct pz_snapshot *snapshot,
                         const struct pz_python_stack *python, struct pz_native_frames *found)
{
    struct pz_snapshot part = *snapshot;
    /* If the evaluation loop cannot be found, outer frames would repeat the Python stack. */
    if (python->stack && python->c_stack < snapshot->sp)
        part.stack_bytes = 0;
    pz_unwind(&native->libraries, &part, python->stack ? python->c_stack : 0, found);
}

/* ---- Blocked threads ---- */

/* The wait itself says all that the frames of the interpreter and the C library could. */
static bool has_other_library(const struct pz_native_frames *found)
{
    for (size_t at = 0; at < found->count; at++) {
        const struct pz_mapping *library = found->frames[at].library;
        if (!library->is_libc && library != found->boundary_library)
            return true;
    }
    return false;
}

pz_stack_id pz_native_blocked_stack(struct pz_native *native, struct pz_wait *wait,
                                    const struct pz_python_stack *stack)
{
    if (!wait->pc)
        return stack->stack;
    static char copy[BLOCKED_STACK_BYTES];
    size_t bytes = sizeof copy;
    if (stack->stack)
        bytes = pz_min(bytes, stack->c_stack - wait->sp);
    struct pz_snapshot snapshot = {.pc = wait->pc, .sp = wait->sp, .stack = copy};
    snapshot.stack_bytes = pz_read_mapped_memory(native->libraries.pid, wait->sp, copy, bytes);

    struct pz_native_frames found;
    unwind_below(native, &snapshot, stack, &found);
    if (found.is_too_soon)
        wait->is_pending = true;
    if (stack->stack && !has_other_library(&found))
        return stack->stack;
    return add_frames(native, stack->stack, &found);
}

/* ---- Each thread's event and budget ---- */

static void note_refusal(struct pz_native *native, int error)
{
    char note[256];
    const char *cause = error == ENOMEM ? "too little locked memory is left for perf's buffers"
                                        : "the kernel refuses perf events";
    const char *fix = error == ENOMEM ? "Raise `ulimit -l`." : "`perfzone doctor` gives the fix.";
    pz_set_text(note, "Running threads have no native frames, because %s (%s). %s", cause,
                strerror(error), fix);
    pz_samples_note(native->file, PZ_NOTE_NATIVE, note);
    native->is_refused = true;
}

static bool can_afford_capture(struct native_thread *thread)
{
    int64_t now_ns = pz_system_monotonic_ns();
    int64_t earned_ns = thread->credited_at_ns ? (now_ns - thread->credited_at_ns) / BUDGET_DIVISOR
                                               : (int64_t)MAX_CREDIT_NS;
    thread->credit_ns = pz_min(thread->credit_ns + earned_ns, MAX_CREDIT_NS);
    thread->credited_at_ns = now_ns;
    return thread->credit_ns > 0;
}

static bool open_event(struct pz_native *native, struct native_thread *thread)
{
    int error = pz_captures_test();
    if (!error) {
        thread->event = pz_capture_open(thread->tid);
        error = thread->event ? 0 : errno;
    }
    if (error) {
        if (error != EBUSY && error != ESRCH && error != EMFILE)
            note_refusal(native, error);
        return false;
    }
    if (!pz_vector_push_pointer(&native->event_holders, thread)) {
        pz_capture_close(thread->event);
        thread->event = NULL;
        return false;
    }
    /* Opening the event interrupts the thread, and so will closing it. */
    thread->credit_ns -= pz_capture_cost_ns();
    return true;
}

static bool arm(struct pz_native *native, struct native_thread *thread)
{
    if (!thread->event && !open_event(native, thread))
        return false;
    thread->armed_at_ns = pz_system_monotonic_ns();
    if (!pz_capture_arm(thread->event))
        return false;
    thread->armed_tick = native->tick;
    return true;
}

static struct pz_capture collect(struct native_thread *thread)
{
    struct pz_capture capture = pz_capture_collect(thread->event);
    thread->armed_tick = 0;
    thread->credit_ns -= capture.cost_ns;
    return capture;
}

/* ---- Running threads without Python ---- */

/* Disarms the event, and adds the sample that was waiting for it, if any. */
static void settle(struct pz_native *native, struct native_thread *thread)
{
    if (!thread->armed_tick)
        return;
    struct pz_capture capture = collect(thread);
    struct pz_sample_record sample = thread->held;
    thread->held.weight_ns = 0;
    if (!sample.weight_ns)
        return;
    /* In a time namespace, the sampler's clock is not the one that perf uses. */
    bool is_same_clock =
        thread->armed_at_ns <= capture.at_ns && capture.at_ns <= pz_system_monotonic_ns();
    if (capture.has_snapshot) {
        struct pz_native_frames found;
        pz_unwind(&native->libraries, &capture.snapshot, 0, &found);
        sample.stack = add_frames(native, 0, &found);
        if (is_same_clock)
            sample.from_ns = (uint64_t)(capture.at_ns + thread->clock_offset_ns);
    }
    sample.displaced_ns += (uint32_t)pz_min(capture.cost_ns, INT32_MAX);
    pz_samples_add(native->file, &sample, false);
}

/* A sample without a stack would say little, so a tick that has no capture gives its weight to the
 * next one that has. It is kept only to say that the sampler displaced the thread. */
static void add_without_python(struct pz_native *native, struct native_thread *thread,
                               const struct pz_runnable *runnable, struct pz_sample_record sample)
{
    settle(native, thread);
    if (sample.waiting == PZ_RUNNING) {
        uint64_t weight_ns = thread->skipped_weight_ns + sample.weight_ns;
        bool is_affordable = can_afford_capture(thread);
        if (!is_affordable && weight_ns < INT32_MAX) {
            thread->skipped_weight_ns = weight_ns;
            sample.weight_ns = 0;
            if (sample.displaced_ns)
                pz_samples_add(native->file, &sample, false);
            return;
        }
        thread->skipped_weight_ns = 0;
        sample.weight_ns = (uint32_t)pz_min(weight_ns, UINT32_MAX);
        if (is_affordable && arm(native, thread)) {
            thread->held = sample;
            thread->clock_offset_ns = runnable->clock_offset_ns;
            return;
        }
    }
    pz_samples_add(native->file, &sample, false);
}

/* ---- Running Python threads ---- */

static struct captured unwind_capture(struct pz_native *native,
                                      const struct pz_python_stack *python,
                                      const struct pz_capture *capture)
{
    struct pz_native_frames found;
    unwind_below(native, &capture->snapshot, python, &found);
    if (!found.count)
        return (struct captured){.stack = python->stack};
    native->sites[python->stack % KNOWN_SITES] = python->stack;
    return (struct captured){add_frames(native, python->stack, &found), found.frames[0].rule_start};
}

/* Whether they have the same callers, and as far as can be told the same innermost function. */
static bool agree(const struct pz_samples_file *file, struct captured a, struct captured b)
{
    const struct pz_stack_record *first = pz_samples_frame(file, a.stack);
    const struct pz_stack_record *second = pz_samples_frame(file, b.stack);
    return first && second && first->caller == second->caller && first->file == second->file &&
           a.rule_start == b.rule_start;
}

/* A loop that spends most of its time on one line can be found there at every tick, and be captured
 * on another. That is unlikely to happen several times in a row, or after very many ticks. */
static void keep_unwatched(struct pz_native *native, struct native_thread *thread,
                           struct captured captured)
{
    if (!agree(native->file, captured, thread->unwatched))
        thread->agreeing_captures = 0;
    thread->agreeing_captures++;
    thread->unwatched = captured;
    if (thread->agreeing_captures >= AGREEING_CAPTURES || thread->stay_ticks >= SURE_STAY_TICKS)
        thread->captured_stack = captured.stack;
}

enum watch { STAYED, MOVED, UNCERTAIN };

/* Reads the thread's instruction again and again, until the event has fired. */
static enum watch watch_until_fired(const struct native_thread *thread,
                                    const struct pz_runnable *runnable)
{
    int64_t last_ns = pz_system_monotonic_ns();
    int64_t until_ns = last_ns + WATCH_NS;
    if (pz_capture_has_fired(thread->event))
        return UNCERTAIN;
    while (last_ns < until_ns) {
        bool has_fired = pz_capture_has_fired(thread->event);
        if (!pz_python_is_unmoved(runnable->python, runnable->stack))
            return MOVED;
        int64_t now_ns = pz_system_monotonic_ns();
        if (now_ns - last_ns > MAX_UNWATCHED_NS)
            return UNCERTAIN;
        if (has_fired)
            return STAYED;
        last_ns = now_ns;
    }
    return UNCERTAIN;
}

/* A few readings cost the thread far less than a capture, and rule out most loops of bytecode. */
static bool seems_to_stay(const struct pz_runnable *runnable)
{
    for (int reading = 0; reading < 6; reading++)
        if (!pz_python_is_unmoved(runnable->python, runnable->stack))
            return false;
    return true;
}

/* Returns what the attempt has cost the thread. */
static int64_t try_capture(struct pz_native *native, struct native_thread *thread,
                           const struct pz_runnable *runnable)
{
    const struct pz_python_stack *python = runnable->stack;
    pz_stack_id *site = &native->sites[python->stack % KNOWN_SITES];
    bool is_long_stay = thread->stay_ticks >= LONG_STAY_TICKS;
    if (!runnable->is_on_a_cpu) {
        bool is_armed = is_long_stay && can_afford_capture(thread) && arm(native, thread);
        return is_armed ? pz_capture_cost_ns() : 0;
    }
    if ((!thread->stay_ticks && *site != python->stack) || !can_afford_capture(thread))
        return 0;
    if (*site == python->stack)
        *site = 0;
    if (!seems_to_stay(runnable)) {
        thread->stay_ticks = 0;
        return 0;
    }
    if (!arm(native, thread))
        return 0;

    enum watch watch = watch_until_fired(thread, runnable);
    if (watch == UNCERTAIN && is_long_stay)
        return pz_capture_cost_ns(); /* The next tick will collect it. */
    struct pz_capture capture = collect(thread);
    if (watch == MOVED)
        thread->stay_ticks = 0;
    if (watch == STAYED && capture.has_snapshot)
        thread->captured_stack = unwind_capture(native, python, &capture).stack;
    return capture.cost_ns;
}

static void add_with_python(struct pz_native *native, struct native_thread *thread,
                            const struct pz_runnable *runnable, struct pz_sample_record sample)
{
    const struct pz_python_stack *python = runnable->stack;
    bool has_stayed = python->is_unmoved && thread->seen_tick + 1 == native->tick &&
                      thread->python_stack == python->stack && !python->is_cut_short;
    thread->seen_tick = native->tick;
    thread->python_stack = python->stack;
    if (!has_stayed) {
        thread->stay_ticks = 0;
        thread->captured_stack = thread->unwatched.stack = 0;
    } else if (sample.waiting == PZ_RUNNING) {
        thread->stay_ticks++; /* A thread that has no CPU stays where it is, in any code. */
    }
    if (thread->armed_tick && has_stayed) {
        struct pz_capture capture = collect(thread);
        if (capture.has_snapshot)
            keep_unwatched(native, thread, unwind_capture(native, python, &capture));
    }
    settle(native, thread);

    if (sample.waiting == PZ_RUNNING && !python->is_cut_short)
        sample.displaced_ns += (uint32_t)try_capture(native, thread, runnable);
    /* A capture stands for the rest of the stay, until the budget allows another. */
    if (thread->captured_stack)
        sample.stack = thread->captured_stack;
    pz_samples_add(native->file, &sample, false);
}

/* ---- The process ---- */

static struct native_thread *find_or_add_thread(struct pz_native *native, pid_t tid)
{
    struct native_thread *thread = pz_map_get(&native->threads, (uint64_t)tid);
    if (thread)
        return thread;
    thread = calloc(1, sizeof *thread);
    if (!thread || !pz_map_put(&native->threads, (uint64_t)tid, thread)) {
        free(thread);
        return NULL;
    }
    thread->tid = tid;
    return thread;
}

void pz_native_add_runnable(struct pz_native *native, const struct pz_runnable *runnable,
                            const struct pz_sample_record *sample)
{
    /* Stack ids have lost their meaning, and skipping a tick ends every thread's stay. */
    if (native->generation != pz_samples_generation(native->file)) {
        native->generation = pz_samples_generation(native->file);
        memset(native->sites, 0, sizeof native->sites);
        native->tick++;
    }
    struct native_thread *thread =
        native->is_refused ? NULL : find_or_add_thread(native, runnable->tid);
    if (!thread)
        pz_samples_add(native->file, sample, false);
    else if (runnable->stack->stack)
        add_with_python(native, thread, runnable, *sample);
    else
        add_without_python(native, thread, runnable, *sample);
}

static void close_event(struct pz_native *native, size_t index)
{
    struct native_thread **holders = native->event_holders.items;
    struct native_thread *thread = holders[index];
    holders[index] = holders[--native->event_holders.count];
    settle(native, thread);
    pz_capture_close(thread->event);
    thread->event = NULL;
}

void pz_native_end_tick(struct pz_native *native)
{
    struct native_thread **holders = native->event_holders.items;
    for (size_t index = native->event_holders.count; index-- > 0;) {
        if (holders[index]->armed_tick != native->tick)
            settle(native, holders[index]);
        if (pz_system_monotonic_ns() - holders[index]->armed_at_ns > EVENT_IDLE_NS &&
            !holders[index]->armed_tick)
            close_event(native, index);
    }
    native->tick++;
}

void pz_native_forget_thread(struct pz_native *native, pid_t tid)
{
    struct native_thread *thread = pz_map_take(&native->threads, (uint64_t)tid);
    for (size_t index = native->event_holders.count; index-- > 0;)
        if (pz_vector_at(&native->event_holders, struct native_thread *, index) == thread)
            close_event(native, index);
    free(thread);
}

struct pz_native *pz_native_open(pid_t pid, struct pz_samples_file *file)
{
    struct pz_native *native = malloc(sizeof *native);
    if (!native)
        return NULL;
    *native = (struct pz_native){.file = file, .libraries = {.pid = pid}, .tick = 1};
    if (!pz_can_read_frame_rules())
        pz_samples_note(file, PZ_NOTE_NATIVE,
                        "Native stacks have only their innermost frame, because libdw.so.1 is "
                        "missing. It is in libdw1 on Debian, and in elfutils-libs on Red Hat.");
    return native;
}

void pz_native_close(struct pz_native *native)
{
    if (!native)
        return;
    while (native->event_holders.count)
        close_event(native, 0);
    pz_vector_free(&native->event_holders);
    for (size_t at = 0; at < native->threads.capacity; at++)
        free(native->threads.entries[at].value);
    pz_map_free(&native->threads);
    pz_libraries_free(&native->libraries);
    free(native);
}
