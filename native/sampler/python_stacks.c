/* Turns the frames of a Python process into the stacks of its file of samples. */
#include "sampler/python_stacks.h"

#include <errno.h>
#include <stdio.h>
#include <sys/uio.h>

#include "sampler/memory.h"
#include "sampler/python_frames.h"
#include "sampler/writer.h"
#include "support/system.h"

enum { MAX_CODES = 1 << 15 };

/* The program could have overwritten its layout, which must not lead a read out of its buffer. */
static bool is_sound(const struct pz_python_layout *layout)
{
    const struct pz_python_offsets *at = &layout->offsets;
    uint16_t offsets[sizeof *at / sizeof(uint16_t)];
    memcpy(offsets, at, sizeof offsets);
    for (size_t i = 0; i < pz_length(offsets); i++) {
        if (offsets[i] >= PZ_PYTHON_MAX_OFFSET)
            return false;
    }
    uint16_t words[] = {at->frame.code,          at->frame.previous,    at->frame.instruction,
                        at->frame.stack_pointer, at->frame.stack_count, at->frame.bytecode_index};
    for (size_t i = 0; i < pz_length(words); i++) {
        if (words[i] + sizeof(uint64_t) > at->frame.locals)
            return false;
    }
    return layout->kind_unit && at->frame.owner < at->frame.locals &&
           at->generator.state < at->generator.frame &&
           at->generator.frame - at->generator.state <= PZ_SLOT_BYTES &&
           at->generator.frame + at->frame.locals < PZ_PYTHON_MAX_OFFSET;
}

/* Returns why the layout cannot be used, or NULL. */
static const char *read_layout(pid_t pid, uint64_t address, struct pz_python_layout *layout)
{
    static char reason[sizeof layout->refusal];
    bool has_magic = pz_read_memory(pid, address, &layout->magic, sizeof layout->magic);
    if (has_magic && layout->magic != PZ_PYTHON_LAYOUT_MAGIC)
        return "the program has another version of perfzone than the sampler; install the same one";
    if (!has_magic || !pz_read_memory(pid, address, layout, sizeof *layout)) {
        snprintf(reason, sizeof reason, "the program's memory cannot be read: %s", strerror(errno));
        return reason;
    }
    layout->directory[sizeof layout->directory - 1] = '\0';
    if (layout->refusal[0]) {
        memcpy(reason, layout->refusal, sizeof reason - 1);
        return reason;
    }
    return is_sound(layout) ? NULL : "the program has overwritten its description of Python";
}

struct pz_python *pz_python_open(pid_t pid, uint64_t layout, struct pz_samples_file *file,
                                 const char **reason)
{
    struct pz_python *python = calloc(1, sizeof *python);
    *reason = python ? read_layout(pid, layout, &python->layout) : "the sampler is out of memory";
    if (!python || *reason) {
        free(python);
        return NULL;
    }
    python->pid = pid;
    python->file = file;
    return python;
}

void pz_python_close(struct pz_python *python)
{
    if (!python)
        return;
    pz_forget_python_threads(python);
    pz_forget_codes(python);
    pz_map_free(&python->kinds);
    pz_vector_free(&python->added_frames);
    pz_vector_free(&python->spare_frames);
    free(python);
}

void pz_python_refresh_threads(struct pz_python *python)
{
    python->tick++;
    if (python->codes.count > MAX_CODES)
        pz_forget_codes(python);
    pz_list_python_threads(python);
}

bool pz_python_has_thread(const struct pz_python *python, pid_t tid)
{
    return pz_python_thread(python, tid) != NULL;
}

static uint32_t instruction_of(const struct pz_frame_view *view)
{
    return (uint32_t)pz_max(view->instruction, 0);
}

/* As in a traceback, a frame is not shown while the interpreter is still setting it up. */
static bool is_shown(const struct pz_frame_view *view)
{
    return view->code &&
           (view->is_resumable || view->instruction >= (int64_t)view->code->first_traceable);
}

/* Adds a chain below `stack`. It lists the frames too. */
static pz_stack_id add_chain(struct pz_python *python, pz_stack_id stack,
                             const struct pz_chain *chain, struct pz_vector *frames)
{
    if (chain->lacks_outer) {
        static const char name[] = "<outer frames>";
        pz_string_id text = pz_samples_string(python->file, name, strlen(name));
        struct pz_stack_record frame = {.caller = stack, .function = text, .file = text};
        stack = pz_samples_stack(python->file, &frame);
    }
    /* Time that is spent in perfzone's own code must not be given to the program's line. */
    size_t innermost = 0;
    while (innermost < chain->count && !is_shown(&chain->frames[innermost]))
        innermost++;
    for (size_t i = chain->count; i-- > innermost;) {
        const struct pz_frame_view *view = &chain->frames[i];
        if (!is_shown(view) || (view->code->role == PZ_PASSES_CALL_ON && i != innermost))
            continue;
        stack = pz_code_add_frame(python, stack, view->code, instruction_of(view));
        struct pz_python_frame *frame = pz_vector_push(frames, struct pz_python_frame);
        if (!frame)
            return 0;
        *frame = (struct pz_python_frame){
            .address = view->address,
            .code = view->code->address,
            .instruction = instruction_of(view),
            .stack = stack,
            .is_resumable = view->is_resumable,
            .is_async = view->is_resumable && view->code->can_await,
        };
    }
    return stack;
}

static bool are_same(const struct pz_vector *frames, const struct pz_vector *others)
{
    const struct pz_python_frame *frame = frames->items, *other = others->items;
    if (frames->count != others->count)
        return false;
    for (size_t i = 0; i < frames->count; i++) {
        if (frame[i].address != other[i].address || frame[i].code != other[i].code ||
            frame[i].instruction != other[i].instruction)
            return false;
    }
    return true;
}

static void note_running_frame(const struct pz_python *python,
                               const struct pz_python_thread *thread, const struct pz_chain *chain,
                               struct pz_python_stack *out)
{
    if (chain->count == 0 || chain->lacks_inner)
        return;
    out->c_stack = thread->cframe;
    for (size_t i = 0; i < chain->count && !python->layout.has_cframes && !out->c_stack; i++) {
        if (!chain->frames[i].code)
            out->c_stack = chain->frames[i].address;
    }
    const struct pz_frame_view *running = &chain->frames[0];
    if (running->code) {
        out->running.thread = thread->state;
        out->running.frame = running->address;
        out->running.code = running->code->address;
        out->running.instruction = running->instruction_address;
    }
}

bool pz_python_read_stack(struct pz_python *python, pid_t tid, struct pz_python_stack *out)
{
    *out = (struct pz_python_stack){0};
    /* A thread may have started and blocked since the tick began, and would not be read again. */
    bool is_listed = pz_python_thread(python, tid) || pz_find_new_python_threads(python);
    struct pz_python_thread *thread = pz_python_thread(python, tid);
    if (!thread) {
        out->at_ns = pz_system_monotonic_ns();
        return is_listed;
    }
    thread->awaited.futex = 0;
    thread->knows_held = false;

    /* A stack that is merely cut short is not read again: that would favour code that stays put. */
    static const enum pz_attempt attempts[] = {PZ_CLOSE_COPIES, PZ_CLOSE_COPIES, PZ_ANY_COPIES,
                                               PZ_ANY_COPIES, PZ_OUTER_PART};
    const struct pz_chain *chain = NULL;
    for (size_t i = 0; !chain && i < pz_length(attempts); i++) {
        out->at_ns = pz_system_monotonic_ns();
        chain = pz_read_running_chain(python, thread, attempts[i]);
    }
    if (!chain) {
        thread->frames.count = 0;
        return false;
    }

    struct pz_vector frames = python->spare_frames;
    frames.count = 0;
    out->stack = add_chain(python, 0, chain, &frames);
    python->spare_frames = thread->frames;
    thread->frames = frames;

    out->context = chain->context;
    out->context_version = chain->context_version;
    out->frames = frames.items;
    out->depth = frames.count;
    out->is_cut_short = chain->lacks_inner;
    out->is_unmoved = !chain->lacks_inner && are_same(&frames, &python->spare_frames);
    note_running_frame(python, thread, chain, out);
    return true;
}

bool pz_python_is_unmoved(const struct pz_python *python, const struct pz_python_stack *stack)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t addresses[] = {
        stack->running.frame + at->frame.instruction,
        stack->running.frame + at->frame.code,
        stack->running.thread + at->thread.frame,
        stack->c_stack + at->cframe.frame,
    };
    uint64_t words[pz_length(addresses)];
    struct iovec remote[pz_length(addresses)];
    size_t count = python->layout.has_cframes ? 4 : 3;
    for (size_t i = 0; i < count; i++)
        remote[i] = (struct iovec){(void *)(uintptr_t)addresses[i], sizeof *words};
    struct iovec local = {words, count * sizeof *words};
    if (!stack->running.frame ||
        process_vm_readv(python->pid, &local, 1, remote, count, 0) != (ssize_t)local.iov_len)
        return false;
    if (python->layout.has_cframes && words[2] != stack->c_stack)
        return false;
    return words[0] == stack->running.instruction &&
           (words[1] & ~python->layout.reference_flags) == stack->running.code &&
           words[count - 1] == stack->running.frame;
}

typedef struct pz_chain *chain_reader(struct pz_python *python, uint64_t frame);

static pz_stack_id add_suspended(struct pz_python *python, pz_stack_id caller, uint64_t frame,
                                 chain_reader *read_chain)
{
    python->added_frames.count = python->awaited_future = 0;
    const struct pz_chain *chain = read_chain(python, frame);
    if (!chain) /* A code object may have been replaced, and has now been forgotten. */
        chain = read_chain(python, frame);
    if (!chain)
        return 0;
    python->awaited_future = chain->future;
    return add_chain(python, caller, chain, &python->added_frames);
}

pz_stack_id pz_python_add_awaits(struct pz_python *python, pz_stack_id caller, uint64_t frame)
{
    return add_suspended(python, caller, frame, pz_read_awaiting_chain);
}

pz_stack_id pz_python_add_frame(struct pz_python *python, pz_stack_id caller, uint64_t frame)
{
    return add_suspended(python, caller, frame, pz_read_parked_frame);
}

const struct pz_python_frame *pz_python_added_frames(const struct pz_python *python, size_t *count)
{
    *count = python->added_frames.count;
    return python->added_frames.items;
}

uint64_t pz_python_awaited_future(const struct pz_python *python) { return python->awaited_future; }
