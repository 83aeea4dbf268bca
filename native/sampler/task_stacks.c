/* Follows a suspended task from its root or its greenlet, and finds for how long it sleeps. */

#include "sampler/task_stacks.h"

#include <string.h>

#include "format/checksum.h"
#include "sampler/memory.h"
#include "sampler/writer.h"
#include "support/compiler.h"

static bool read_word(const struct pz_task_reader *reader, uint64_t address, uint64_t *word)
{
    return pz_read_memory(reader->pid, address, word, sizeof *word);
}

static bool has_type(const struct pz_task_reader *reader, uint64_t object, uint64_t type)
{
    uint64_t found;
    return object && read_word(reader, object + reader->layout.object_type, &found) &&
           found == type;
}

/* ---- Sleeps ---- */

bool pz_stack_is_in(const struct pz_samples_file *file, pz_stack_id stack, const char *path_end,
                    const char *function)
{
    const struct pz_stack_record *frame = pz_samples_frame(file, stack);
    if (!frame || strcmp(pz_samples_text(file, frame->function), function) != 0)
        return false;
    const char *path = pz_samples_text(file, frame->file);
    size_t length = strlen(path), end_length = strlen(path_end);
    return length >= end_length && strcmp(path + length - end_length, path_end) == 0;
}

/* The first parameter of each of these functions is a number of seconds. */
static bool is_sleep(const struct pz_task_reader *reader, pz_stack_id stack)
{
    static const char *const paths[] = {"/asyncio/tasks.py", "/trio/_timeouts.py",
                                        "/gevent/hub.py"};
    for (size_t at = 0; at < pz_length(paths); at++)
        if (pz_stack_is_in(reader->file, stack, paths[at], "sleep"))
            return true;
    return false;
}

/* Reads a frame's first parameter as a time. Returns -1 unless it is a float or a small integer. */
static int64_t read_duration_ns(const struct pz_task_reader *reader, uint64_t frame)
{
    enum { REFERENCE_FLAGS = 3, MAX_SMALL_INTEGER = 256, MAX_SECONDS = 1000000000 };
    const struct pz_task_layout *layout = &reader->layout;
    uint64_t object;
    if (!read_word(reader, frame + layout->frame_locals, &object))
        return -1;
    object &= ~(uint64_t)REFERENCE_FLAGS;

    double seconds;
    uint64_t integer_bytes = layout->one - layout->zero;
    if (integer_bytes && object - layout->zero <= MAX_SMALL_INTEGER * integer_bytes)
        seconds = (double)((object - layout->zero) / integer_bytes);
    else if (!has_type(reader, object, layout->float_type) ||
             !pz_read_memory(reader->pid, object + layout->float_value, &seconds, sizeof seconds))
        return -1;
    /* The test is written so that it refuses a NaN. */
    if (!(seconds < MAX_SECONDS))
        return -1;
    return seconds > 0 ? (int64_t)(seconds * 1e9) : 0;
}

/* ---- Coroutines ---- */

static bool read_coroutines(struct pz_task_reader *reader, uint64_t root, struct pz_task_stack *out)
{
    *out = (struct pz_task_stack){.stack = pz_python_add_awaits(reader->python, 0, root),
                                  .sleep_ns = -1};
    reader->frames_read++;
    if (!out->stack)
        return false;
    size_t count;
    const struct pz_python_frame *frames = pz_python_added_frames(reader->python, &count);
    reader->frames_read += count;
    out->future = pz_python_awaited_future(reader->python);
    for (size_t at = 0; at < count; at++) {
        if (is_sleep(reader, frames[at].stack))
            out->sleep_ns = read_duration_ns(reader, frames[at].address);
        else if (pz_stack_is_in(reader->file, frames[at].stack, "/trio/_core/_run.py",
                                "checkpoint"))
            out->sleep_ns = 0;
    }
    return true;
}

bool pz_coroutine_is_executing(const struct pz_task_reader *reader, uint64_t frame)
{
    int8_t state;
    return pz_read_memory(reader->pid, frame - reader->layout.state_before_frame, &state,
                          sizeof state) &&
           state == reader->layout.executing;
}

/* A future keeps the callback that wakes the task, and hands it to the loop as soon as it is done.
 */
bool pz_future_is_done(const struct pz_task_reader *reader, uint64_t future)
{
    /* These are the first fields of FutureObj, in CPython's _asynciomodule.c. */
    struct {
        uint64_t loop, first_callback, first_context, other_callbacks;
    } fields;
    return pz_read_memory(reader->pid, future + reader->layout.object_bytes, &fields,
                          sizeof fields) &&
           fields.loop && !fields.first_callback && !fields.other_callbacks;
}

/* ---- Greenlets ---- */

/* The part of a greenlet's state that we use. These are private fields of greenlet's classes
 * StackState and PythonState. They are believed only if they lead back to the task's root. */
struct parked_greenlet {
    uint64_t stack_start, stack_stop;
    uint64_t stack_copy, stack_saved; /* So many bytes from the start have been moved there. */
    uint64_t stack_previous;
    uint64_t context;
    uint64_t top_frame; /* a frame object, or 0 unless the greenlet is suspended */
};

enum {
    FIRST_TOP_FRAME_WORD = offsetof(struct parked_greenlet, top_frame) / 8,
    LAST_TOP_FRAME_WORD = 24,
    MAX_FRAME_HEADER_BYTES = 128,
    MAX_FINGERPRINT_WORDS = 2048,
};

/* From Python 3.12 the links between frames pass through some that are on the C stack, and greenlet
 * copies that away to make room for the next greenlet. Returns where such an address is now. */
static uint64_t saved_address(const struct parked_greenlet *greenlet, uint64_t address)
{
    uint64_t offset = address - greenlet->stack_start;
    return offset < greenlet->stack_saved ? greenlet->stack_copy + offset : address;
}

/* Lists the frames from `frame` out to `root`. Returns how many, or 0 if they do not lead there. */
static size_t list_frames(struct pz_task_reader *reader, const struct parked_greenlet *greenlet,
                          uint64_t frame, uint64_t root, uint64_t frames[PZ_PYTHON_MAX_DEPTH])
{
    const struct pz_task_layout *layout = &reader->layout;
    uint8_t header[MAX_FRAME_HEADER_BYTES];
    size_t bytes = pz_max(layout->frame_previous + sizeof frame, layout->frame_owner + (size_t)1);
    size_t count = 0;
    for (size_t links = 0; links < PZ_PYTHON_MAX_DEPTH && bytes <= sizeof header; links++) {
        reader->frames_read++;
        if (!pz_read_memory(reader->pid, saved_address(greenlet, frame), header, bytes))
            return 0;
        if (header[layout->frame_owner] <= layout->last_real_owner)
            frames[count++] = frame;
        if (frame == root)
            return count;
        memcpy(&frame, header + layout->frame_previous, sizeof frame);
    }
    return 0;
}

/* A greenlet's frames mostly lie one after another, so a single read shows whether they have
 * changed. Returns 0 if they do not. */
static uint64_t fingerprint_of(const struct pz_task_reader *reader, uint64_t root, uint64_t top)
{
    uint64_t words[MAX_FINGERPRINT_WORDS];
    uint64_t bytes = top - root + reader->layout.frame_locals + sizeof *words;
    if (top < root || bytes > sizeof words || !pz_read_memory(reader->pid, root, words, bytes))
        return 0;
    return pz_checksum(words, bytes / sizeof *words, top);
}

static bool add_frames(struct pz_task_reader *reader, const uint64_t *frames, size_t count,
                       struct pz_task_stack *out)
{
    if (!count)
        return false;
    while (count--) {
        out->stack = pz_python_add_frame(reader->python, out->stack, frames[count]);
        if (!out->stack)
            return false;
    }
    if (is_sleep(reader, out->stack))
        out->sleep_ns = read_duration_ns(reader, frames[0]);
    return true;
}

/* Reads the greenlet on the supposition that its frame is in that word of its state. */
static bool read_parked(struct pz_task_reader *reader, uint64_t state, size_t word, uint64_t root,
                        struct pz_task_stack *out)
{
    struct parked_greenlet greenlet, again;
    uint64_t address = state + (word - FIRST_TOP_FRAME_WORD) * 8, top;
    if (!pz_read_memory(reader->pid, address, &greenlet, sizeof greenlet) ||
        !has_type(reader, greenlet.top_frame, reader->layout.frame_type) ||
        !read_word(reader, greenlet.top_frame + reader->layout.frame_of_object, &top))
        return false;

    uint64_t fingerprint = fingerprint_of(reader, root, top);
    if (fingerprint && fingerprint == out->fingerprint)
        return true;
    *out = (struct pz_task_stack){.sleep_ns = -1, .fingerprint = fingerprint};
    uint64_t frames[PZ_PYTHON_MAX_DEPTH];
    if (!add_frames(reader, frames, list_frames(reader, &greenlet, top, root, frames), out))
        return false;
    return pz_read_memory(reader->pid, address, &again, sizeof again) &&
           again.top_frame == greenlet.top_frame &&
           fingerprint_of(reader, root, top) == fingerprint;
}

static bool read_greenlet(struct pz_task_reader *reader, const struct pz_task_entry *task,
                          struct pz_task_stack *out)
{
    uint64_t state;
    reader->frames_read++;
    /* In greenlet.h, this pointer follows the list of weak references and the dict. */
    if (!read_word(reader, task->greenlet + reader->layout.object_bytes + 2 * sizeof state, &state))
        return false;
    if (reader->top_frame_word)
        return read_parked(reader, state, reader->top_frame_word, task->root, out);

    /* The place differs between versions of greenlet, so the first to be suspended has to show it.
     */
    for (size_t word = FIRST_TOP_FRAME_WORD; word <= LAST_TOP_FRAME_WORD; word++) {
        *out = (struct pz_task_stack){0};
        reader->frames_read++;
        if (read_parked(reader, state, word, task->root, out)) {
            reader->top_frame_word = word;
            return true;
        }
    }
    return false;
}

bool pz_read_task_stack(struct pz_task_reader *reader, const struct pz_task_entry *task,
                        struct pz_task_stack *stack)
{
    if (task->greenlet)
        return read_greenlet(reader, task, stack);
    return read_coroutines(reader, task->root, stack);
}
