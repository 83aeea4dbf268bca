/* Reads a stack without stopping its thread.
 *
 * One system call takes three copies of the memory that held the stack last time, and among them
 * the pointer to the running frame. The chain is followed outwards in the first copy, and then
 * checked inwards against each later one:
 *
 *     first     later
 *     main:9    main:9     is the same, so it was in that call all the while
 *     work:4    work:5     has moved, so it is kept as the innermost frame, at a true line
 *     leaf:2    leaf:2     is left out, since either line may have called it
 *
 * A frame that has returned stays in memory unchanged, and so agrees with itself. It is known by
 * its instruction, which is a return, or by its generator's state. Two copies are too few: a quick
 * loop can leave a line and be back on it for the second.
 */
#include "sampler/python_frames.h"

#include "sampler/memory.h"

enum {
    /* A generator's state is just before its frame. Every frame has this much mapped before it. */
    BYTES_BEFORE_FRAME = 8,
    /* The next read may find a few more frames than this one did. */
    BYTES_AHEAD = 512,
    MIN_CHUNK_BYTES = 16 * 1024,
    MAX_AWAITS = 256,
    MAX_WRAPPERS = 4,
    /* The low bits of a RESUME's argument are at least this after a `yield from` or an `await`. */
    AFTER_YIELD_FROM = 2,
};

static struct pz_copy copies[PZ_COPIES];
static struct pz_copy *const first = &copies[0], *const last = &copies[PZ_COPIES - 1];
static struct pz_chain chain;

struct pz_span pz_frame_span(const struct pz_python *python, uint64_t frame)
{
    size_t size = (size_t)BYTES_BEFORE_FRAME + python->layout.offsets.frame.locals;
    return (struct pz_span){frame - BYTES_BEFORE_FRAME, size};
}

bool pz_view_frame(struct pz_python *python, uint64_t address, const uint8_t *bytes,
                   struct pz_frame_view *view, bool *is_new)
{
    const struct pz_python_layout *layout = &python->layout;
    const struct pz_python_offsets *at = &layout->offsets;
    const uint8_t *frame = bytes + BYTES_BEFORE_FRAME;
    uint8_t owner = frame[at->frame.owner];
    *view = (struct pz_frame_view){
        .address = address,
        .previous = pz_word_at(frame, at->frame.previous),
        .instruction_address = pz_word_at(frame, at->frame.instruction),
        .is_resumable = owner == layout->owned_by_generator,
    };
    if (view->is_resumable)
        view->state = (int8_t)frame[at->generator.state - at->generator.frame];
    else if (owner != layout->owned_by_thread)
        return owner >= layout->first_shim_owner && owner <= layout->last_shim_owner;

    uint64_t code = pz_word_at(frame, at->frame.code) & ~layout->reference_flags;
    view->code = pz_code_at(python, code, is_new);
    return view->code && pz_code_instruction(python, view->code, frame, &view->instruction);
}

/* An instruction that is outside its code is a sign that the code has been replaced. After a
 * failure here the chain may point to forgotten code, so it must be given up. */
static bool view_or_forget(struct pz_python *python, uint64_t address, const uint8_t *bytes,
                           struct pz_frame_view *view, bool *is_new)
{
    if (pz_view_frame(python, address, bytes, view, is_new))
        return true;
    if (view->code)
        pz_check_codes(python, &view->code, 1);
    return false;
}

static bool read_frame(struct pz_python *python, uint64_t address, pz_object_bytes bytes,
                       struct pz_frame_view *view)
{
    struct pz_span span = pz_frame_span(python, address);
    bool is_new = false;
    return pz_read_memory(python->pid, span.address, bytes, span.size) &&
           view_or_forget(python, address, bytes, view, &is_new);
}

/* Follows the chain through the first copy, adding to that what it lacks. Sets `is_late` if
 * anything had to be read, since the other copies are then no longer later. */
static bool follow(struct pz_python *python, uint64_t address, bool *is_late)
{
    size_t depth = 0;
    chain.count = 0;
    chain.lacks_outer = chain.lacks_inner = false;
    /* Torn links can form a loop, which Brent's method finds. */
    uint64_t landmark = 0;
    while (address) {
        if (address == landmark || chain.count == PZ_MAX_CHAIN)
            return false;
        if ((chain.count & (chain.count - 1)) == 0)
            landmark = address;

        struct pz_span span = pz_frame_span(python, address);
        const uint8_t *bytes = pz_find_span(first, span);
        if (!bytes && first->count == PZ_MAX_SPANS) {
            chain.lacks_outer = true;
            break;
        }
        if (!bytes) {
            bytes = pz_fetch_span(python->pid, first, span);
            *is_late = true;
        }
        struct pz_frame_view *view = &chain.frames[chain.count];
        if (!bytes || !view_or_forget(python, address, bytes, view, is_late))
            return false;
        if (view->code && depth++ == PZ_PYTHON_MAX_DEPTH) {
            chain.lacks_outer = true;
            break;
        }
        chain.count++;
        address = view->previous;
    }
    return true;
}

/* Plans the reading of the chain's frames. If they are too scattered, the outermost are let go. */
static void plan_chain(const struct pz_python *python, struct pz_copy *copy)
{
    for (;;) {
        pz_clear_copy(copy);
        size_t left = chain.count;
        while (left && pz_plan_span(copy, pz_frame_span(python, chain.frames[left - 1].address)))
            left--;
        if (!left)
            return;
        chain.count -= left;
        chain.lacks_outer = true;
    }
}

static bool retake_later_copies(const struct pz_python *python)
{
    for (size_t i = 1; i < PZ_COPIES; i++)
        plan_chain(python, &copies[i]);
    return pz_take_copies(python->pid, copies + 1, PZ_COPIES - 1, NULL, 0);
}

static void drop_inner(size_t count)
{
    chain.count -= count;
    memmove(chain.frames, chain.frames + count, chain.count * sizeof *chain.frames);
    if (count)
        chain.lacks_inner = true;
}

static bool has_left(const struct pz_python *python, const struct pz_frame_view *view)
{
    return view->is_resumable && view->state != python->layout.executing;
}

static bool is_returning(const struct pz_python *python, const struct pz_frame_view *view)
{
    return pz_code_returns_at(python, view->code, view->instruction);
}

/* Returns how many of the inner frames a later copy does not confirm. */
static size_t count_unconfirmed(struct pz_python *python, const struct pz_copy *later)
{
    uint64_t caller_start = 0, caller_end = 0;
    for (size_t i = chain.count; i-- > 0;) {
        struct pz_frame_view *view = &chain.frames[i], again;
        const uint8_t *bytes = pz_find_span(later, pz_frame_span(python, view->address));
        bool is_new = false;
        if (!bytes || !pz_view_frame(python, view->address, bytes, &again, &is_new) ||
            again.code != view->code || again.previous != view->previous ||
            has_left(python, view) || has_left(python, &again))
            return i + 1;

        /* A frame that an exception has ended may remain among a later frame's unused slots. */
        if (view->address > caller_start && view->address < caller_end)
            return i + 1;
        if (view->code) {
            uint64_t slots = (uint64_t)view->code->local_count + view->code->stack_size;
            caller_start = view->address;
            caller_end = caller_start + python->layout.offsets.frame.locals + slots * PZ_SLOT_BYTES;
        }

        if (again.instruction != view->instruction) {
            if (is_returning(python, view))
                *view = again;
            return i;
        }
    }
    return 0;
}

/* A frame that is returning may still call a finaliser, so only the innermost ones are dropped. */
static size_t count_returned(const struct pz_python *python)
{
    size_t count = 0;
    for (size_t i = 0; i < chain.count; i++) {
        if (!chain.frames[i].code)
            continue;
        if (!is_returning(python, &chain.frames[i]))
            break;
        count = i + 1;
    }
    return count;
}

static bool check_codes(struct pz_python *python)
{
    static struct pz_code *codes[PZ_MAX_CHAIN];
    size_t count = 0;
    for (size_t i = chain.count; i-- > 0;) {
        if (chain.frames[i].code)
            codes[count++] = chain.frames[i].code;
    }
    return pz_check_codes(python, codes, count);
}

/* A generator loses its caller as it yields, so a torn chain can end early. A whole one includes
 * the first frame of the data stack, if there is any. */
static bool reaches_root(const struct pz_python *python, struct pz_python_thread *thread,
                         const uint8_t *state)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t chunk = pz_word_at(state, at->thread.chunk);
    uint64_t root = 0;
    for (size_t i = chain.count; i-- > 0 && !root;) {
        if (chain.frames[i].code && !chain.frames[i].is_resumable)
            root = chain.frames[i].address;
    }
    if (!root)
        return pz_word_at(state, at->thread.top) == chunk + at->chunk.root_frame;
    if (root == chunk + at->chunk.root_frame || root == thread->root_frame)
        return true;

    struct {
        uint64_t previous, size;
    } header;
    if (!pz_read_memory(python->pid, root - at->chunk.root_frame, &header, sizeof header))
        return false;
    bool is_power_of_two = header.size && (header.size & (header.size - 1)) == 0;
    if (header.previous || !is_power_of_two)
        return false;
    thread->root_frame = root;
    return true;
}

/* Notes where the stack was, for the next read. */
static void remember_spans(const struct pz_python *python, struct pz_python_thread *thread)
{
    static struct pz_copy plan;
    plan_chain(python, &plan);
    for (size_t i = 0; i < chain.count; i++) {
        if (chain.frames[i].code && !chain.frames[i].is_resumable) {
            struct pz_span innermost = pz_frame_span(python, chain.frames[i].address);
            pz_plan_span(&plan, pz_extend_span(innermost, BYTES_AHEAD));
            break;
        }
    }
    thread->spans.count = 0;
    void *spans = pz_vector_extend(&thread->spans, sizeof *plan.spans, plan.count);
    if (spans)
        memcpy(spans, plan.spans, plan.count * sizeof *plan.spans);
}

static void plan_copies(const struct pz_python_thread *thread)
{
    for (struct pz_copy *copy = first; copy <= last; copy++) {
        pz_clear_copy(copy);
        for (size_t i = 0; i < thread->spans.count; i++)
            pz_plan_span(copy, pz_vector_at(&thread->spans, struct pz_span, i));
    }
}

/* Takes the copies, with the thread's state among them, and gives the running frame. */
static bool take_copies(struct pz_python *python, struct pz_python_thread *thread, uint8_t *state,
                        uint64_t *running, bool *is_late)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    plan_copies(thread);
    struct pz_between between[] = {
        {{thread->state, at->thread.size}, state},
        {{thread->cframe + at->cframe.frame, sizeof *running}, running},
    };
    if (!pz_take_copies(python->pid, copies, PZ_COPIES, between, thread->cframe ? 2 : 1)) {
        /* Some of that memory has been unmapped, so the stack must be found afresh. */
        thread->spans.count = thread->cframe = 0;
        plan_copies(thread);
        if (!pz_read_memory(python->pid, thread->state, state, at->thread.size))
            return false;
    }

    uint64_t link = pz_word_at(state, at->thread.frame);
    if (!python->layout.has_cframes) {
        *running = link;
    } else if (link != thread->cframe) {
        thread->cframe = link;
        *is_late = true;
        return pz_read_memory(python->pid, link + at->cframe.frame, running, sizeof *running);
    }
    return true;
}

/* Returns the innermost frame of the last stack that is outside every generator, is in the first
 * chunk and has not been popped, or 0. It stays put while generators and chunks come and go. */
static uint64_t steady_frame(const struct pz_python *python, const struct pz_python_thread *thread,
                             const uint8_t *state)
{
    const struct pz_python_frame *frames = thread->frames.items;
    uint64_t top = pz_word_at(state, python->layout.offsets.thread.top);
    uint64_t steady = 0;
    for (size_t i = 0; i < thread->frames.count && !frames[i].is_resumable; i++) {
        uint64_t offset = frames[i].address - frames[0].address;
        if (offset >= MIN_CHUNK_BYTES || offset >= top - frames[0].address)
            break;
        steady = frames[i].address;
    }
    return steady;
}

struct pz_chain *pz_read_running_chain(struct pz_python *python, struct pz_python_thread *thread,
                                       enum pz_attempt attempt)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    pz_object_bytes state = {0};
    uint64_t running = 0;
    bool is_late = false;
    if (!take_copies(python, thread, state, &running, &is_late))
        return NULL;
    if (pz_word_at(state, at->thread.id) != thread->id || !pz_word_at(state, at->thread.chunk)) {
        /* The thread has left Python. C code that calls back into it makes a new state each time.
         */
        uint64_t id = thread->id;
        if (!pz_find_new_python_threads(python) || thread->id != id)
            return NULL;
        chain.count = chain.context = chain.context_version = 0;
        chain.lacks_outer = chain.lacks_inner = false;
        return &chain;
    }
    if (attempt == PZ_OUTER_PART) {
        running = steady_frame(python, thread, state);
        if (!running)
            return NULL;
    }
    if (!follow(python, running, &is_late))
        return NULL;
    remember_spans(python, thread);
    if (is_late && (attempt == PZ_CLOSE_COPIES || !retake_later_copies(python)))
        return NULL;
    chain.lacks_inner = attempt == PZ_OUTER_PART;
    chain.context = pz_word_at(state, at->thread.context);
    chain.context_version = pz_word_at(state, at->thread.context_version);
    if (!check_codes(python))
        return NULL;

    for (size_t i = 1; i < PZ_COPIES; i++)
        drop_inner(count_unconfirmed(python, &copies[i]));
    drop_inner(count_returned(python));
    bool is_whole = chain.lacks_outer ? chain.count > 0 : reaches_root(python, thread, state);
    return is_whole ? &chain : NULL;
}

struct pz_chain *pz_read_parked_frame(struct pz_python *python, uint64_t address)
{
    pz_object_bytes bytes;
    chain.count = 1;
    chain.future = 0;
    chain.lacks_outer = false;
    if (!read_frame(python, address, bytes, chain.frames) || !chain.frames->code ||
        !check_codes(python) || count_returned(python))
        return NULL;
    return &chain;
}

static bool is_suspended(const struct pz_python *python, const struct pz_frame_view *view)
{
    return view->is_resumable &&
           (view->state == python->layout.yielded || view->state == python->layout.awaiting);
}

/* After a plain `yield`, the top of the stack may be a generator that is merely being looped over.
 */
static bool is_awaiting(const struct pz_python *python, const struct pz_frame_view *view)
{
    if (python->layout.awaiting != python->layout.yielded)
        return view->state == python->layout.awaiting;
    uint32_t resume = (uint32_t)(view->instruction + 1);
    return resume < view->code->length &&
           (view->code->bytecode[resume * PZ_CODE_UNIT_BYTES + 1] & 3) >= AFTER_YIELD_FROM;
}

/* Returns the frame of the generator or coroutine that this one awaits. Returns 0 if it awaits
 * something else, and notes that in the chain if it is a future. */
static uint64_t awaited_frame(struct pz_python *python, uint64_t address, const uint8_t *frame)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t top = pz_word_at(frame, at->frame.stack_pointer);
    if (!at->frame.stack_pointer)
        top = address + at->frame.locals +
              (uint64_t)pz_int_at(frame, at->frame.stack_count) * PZ_SLOT_BYTES;
    uint64_t slot = top - (at->generator.slots_above_awaited + 1u) * PZ_SLOT_BYTES;
    uint64_t object = pz_python_word(python, slot) & ~python->layout.reference_flags;
    for (int wrappers = 0; wrappers <= MAX_WRAPPERS; wrappers++) {
        enum pz_object_kind kind = pz_python_kind_of(python, object);
        if (kind == PZ_GENERATOR)
            return object + at->generator.frame;
        if (kind == PZ_FUTURE_ITERATOR)
            chain.future = pz_python_word(python, object + at->object.body);
        if (kind != PZ_GENERATOR_WRAPPER)
            break;
        object = pz_python_word(python, object + at->object.body);
    }
    return 0;
}

static bool is_still_so(struct pz_python *python, const struct pz_frame_view *view)
{
    const uint8_t *bytes = pz_find_span(last, pz_frame_span(python, view->address));
    struct pz_frame_view again;
    bool is_new = false;
    return bytes && pz_view_frame(python, view->address, bytes, &again, &is_new) &&
           is_suspended(python, &again) && again.code == view->code &&
           again.instruction == view->instruction;
}

struct pz_chain *pz_read_awaiting_chain(struct pz_python *python, uint64_t outermost)
{
    /* The frames are met outermost first, so they are stored from the far end. */
    size_t room = MAX_AWAITS;
    chain.future = 0;
    uint64_t address = outermost;
    while (address && room) {
        struct pz_frame_view *view = &chain.frames[--room];
        pz_object_bytes bytes;
        if (!read_frame(python, address, bytes, view) || !is_suspended(python, view))
            return NULL;
        if (is_awaiting(python, view))
            address = awaited_frame(python, address, bytes + BYTES_BEFORE_FRAME);
        else
            address = 0;
    }
    chain.count = MAX_AWAITS;
    drop_inner(room);
    chain.lacks_outer = false;
    if (chain.count == 0 || !retake_later_copies(python))
        return NULL;
    for (size_t i = 0; i < chain.count; i++) {
        if (!is_still_so(python, &chain.frames[i]))
            return NULL;
    }
    return check_codes(python) ? &chain : NULL;
}
