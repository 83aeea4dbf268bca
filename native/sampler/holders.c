/* Finds the holder of the GIL, of a Python lock or of a pthread mutex.
 *
 * The GIL, an RLock and glibc's mutex all record their owner. A threading.Lock does not, but a
 * thread that is inside `with lock:` has the lock's __exit__ on the stack of values of a frame. A
 * lock that was taken by a bare acquire() leaves no such trace, and so has no holder here.
 */
#include "sampler/holders.h"

#include <stdio.h>
#include <unistd.h>

#include "sampler/memory.h"
#include "sampler/python_frames.h"

enum { MAX_SLOTS = 64 };

static struct pz_python_thread *thread_at(const struct pz_python *python, size_t slot)
{
    return python->threads.entries[slot].value;
}

static const struct pz_python_frame *frame_at(const struct pz_python_thread *thread, size_t index)
{
    return &pz_vector_at(&thread->frames, struct pz_python_frame, index);
}

static struct pz_code *code_of(struct pz_python *python, const struct pz_python_frame *frame)
{
    bool is_new;
    return pz_code_at(python, frame->code, &is_new);
}

static enum pz_code_role role_of(struct pz_python *python, const struct pz_python_frame *frame)
{
    const struct pz_code *code = code_of(python, frame);
    return code ? code->role : PZ_ORDINARY_CODE;
}

static uint64_t self_of(const struct pz_python *python, const struct pz_python_frame *frame)
{
    uint64_t first_local = frame->address + python->layout.offsets.frame.locals;
    return pz_python_word(python, first_local) & ~python->layout.reference_flags;
}

/* Reads the bottom of a frame's stack of values, and returns how many it has read. It returns 0 if
 * the frame has since gone into or out of a `with` or a `try`. */
static size_t read_values(struct pz_python *python, const struct pz_python_frame *frame,
                          struct pz_code *code, size_t count, uint64_t values[MAX_SLOTS])
{
    count = pz_min(count, (size_t)MAX_SLOTS);
    uint64_t bottom = frame->address + python->layout.offsets.frame.locals +
                      (uint64_t)code->local_count * PZ_SLOT_BYTES;
    struct pz_span span = pz_frame_span(python, frame->address);
    pz_object_bytes bytes;
    struct pz_frame_view now;
    bool is_new;
    if (!pz_read_memory(python->pid, bottom, values, count * PZ_SLOT_BYTES) ||
        !pz_read_memory(python->pid, span.address, bytes, span.size) ||
        !pz_view_frame(python, frame->address, bytes, &now, &is_new) || now.code != code)
        return 0;
    if (pz_handler_at(code->handlers, code->handler_bytes, (uint32_t)now.instruction).target !=
        pz_handler_at(code->handlers, code->handler_bytes, frame->instruction).target)
        return 0;
    for (size_t i = 0; i < count; i++)
        values[i] &= ~python->layout.reference_flags;
    return count;
}

/* Returns the object whose __exit__ is in values[i], or 0. Until Python 3.14 that is a bound
 * method, and from then it is a function with its object in the next slot. The name of a Python
 * method is not checked, as such an object matters only if it proves to be a Condition. */
static uint64_t manager_at(struct pz_python *python, const uint64_t *values, size_t count, size_t i)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t value = values[i], next = i + 1 < count ? values[i + 1] : 0;
    switch (pz_python_kind_of(python, value)) {
    case PZ_BUILTIN_METHOD:
        if (pz_python_defines_exit(python, pz_python_word(python, value + at->builtin.definition)))
            return pz_python_word(python, value + at->builtin.self);
        return 0;
    case PZ_METHOD_DESCRIPTOR:
        if (pz_python_defines_exit(python,
                                   pz_python_word(python, value + at->descriptor.definition)))
            return next;
        return 0;
    case PZ_BOUND_METHOD:
        return pz_python_word(python, value + at->method.self);
    case PZ_FUNCTION:
        return next;
    default:
        return 0;
    }
}

static void add_managers(struct pz_python *python, struct pz_python_thread *thread,
                         const struct pz_python_frame *frame, struct pz_code *code)
{
    size_t live = pz_handler_at(code->handlers, code->handler_bytes, frame->instruction).depth;
    uint64_t values[MAX_SLOTS];
    size_t count = live ? read_values(python, frame, code, live, values) : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t object = manager_at(python, values, count, i);
        uint64_t *held = object ? pz_vector_push(&thread->held, uint64_t) : NULL;
        if (held)
            *held = object;
    }
}

/* Condition.wait() releases the condition's lock. If the thread took that by `with condition:`, its
 * other locks are still held. Otherwise any of them may be the one that was released. */
static void release_condition(struct pz_python_thread *thread, uint64_t condition)
{
    uint64_t *held = thread->held.items;
    bool was_entered = false;
    for (size_t i = 0; i < thread->held.count; i++) {
        if (held[i] == condition) {
            held[i] = 0;
            was_entered = true;
        }
    }
    if (!was_entered)
        thread->held.count = 0;
}

static void list_held(struct pz_python *python, struct pz_python_thread *thread)
{
    thread->knows_held = true;
    thread->held.count = 0;
    for (size_t i = 0; i < thread->frames.count; i++) {
        const struct pz_python_frame *frame = frame_at(thread, i);
        struct pz_code *code = code_of(python, frame);
        if (code && code->role == PZ_WAITS_ON_CONDITION)
            release_condition(thread, self_of(python, frame));
        else if (code)
            add_managers(python, thread, frame, code);
    }
}

/* A lock has a PyMutex in it, or points to a PyMutex or to a semaphore, whose start is a futex. */
static bool is_awaited(const struct pz_python *python, const struct pz_awaited *awaited,
                       uint64_t lock, uint64_t lock_pointer)
{
    if (awaited->parked && (awaited->parked == lock + python->layout.offsets.object.body ||
                            awaited->parked == lock_pointer))
        return true;
    return awaited->futex == lock_pointer;
}

static bool holds(struct pz_python *python, struct pz_python_thread *thread,
                  const struct pz_awaited *awaited)
{
    if (!thread->knows_held)
        list_held(python, thread);
    const uint64_t *held = thread->held.items;
    for (size_t i = 0; i < thread->held.count; i++) {
        if (held[i] && (held[i] == awaited->lock || held[i] == awaited->condition))
            return true;
    }
    return false;
}

static bool waits_for_same(const struct pz_python_thread *thread, const struct pz_awaited *awaited)
{
    return thread->awaited.futex && thread->awaited.lock == awaited->lock;
}

/* The stack that was last read of a thread outlives it, until the list is next walked. */
static bool is_alive(const struct pz_python *python, const struct pz_python_thread *thread)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    pz_object_bytes state = {0};
    return pz_read_memory(python->pid, thread->state, state, at->thread.size) &&
           pz_word_at(state, at->thread.id) == thread->id && pz_word_at(state, at->thread.chunk);
}

/* Two threads seem to be inside if the lock changed hands between their reads, or if one released
 * it by hand. Neither is then named. */
static pid_t thread_inside_with(struct pz_python *python, const struct pz_awaited *awaited)
{
    pid_t holder = 0;
    for (size_t slot = 0; slot < python->threads.capacity; slot++) {
        struct pz_python_thread *thread = thread_at(python, slot);
        if (!thread || waits_for_same(thread, awaited) || !holds(python, thread, awaited))
            continue;
        if (!is_alive(python, thread)) {
            thread->frames.count = thread->held.count = 0;
            continue;
        }
        if (holder)
            return 0;
        holder = thread->tid;
    }
    return holder;
}

/* In every version, the owner's ident follows the RLock's first word. */
static pid_t owner_of_rlock(struct pz_python *python, const struct pz_awaited *awaited)
{
    uint64_t body = awaited->lock + python->layout.offsets.object.body;
    uint64_t ident = pz_python_word(python, body + sizeof(uint64_t));
    for (size_t slot = 0; ident && slot < python->threads.capacity; slot++) {
        const struct pz_python_thread *thread = thread_at(python, slot);
        if (thread && thread->ident == ident && is_alive(python, thread))
            return waits_for_same(thread, awaited) ? 0 : thread->tid;
    }
    return 0;
}

static bool note_lock(struct pz_python *python, struct pz_awaited *awaited, uint64_t object)
{
    enum pz_object_kind kind = pz_python_kind_of(python, object);
    if (kind != PZ_LOCK && kind != PZ_RLOCK)
        return false;
    uint64_t lock_pointer = pz_python_word(python, object + python->layout.offsets.object.body);
    if (!is_awaited(python, awaited, object, lock_pointer))
        return false;
    awaited->lock = object;
    awaited->is_reentrant = kind == PZ_RLOCK;
    return true;
}

/* The waiter has the lock, or one of its methods, somewhere on its innermost stack of values. Some
 * of those are stale, but only the right lock leads to the futex. */
static void find_lock(struct pz_python *python, const struct pz_python_frame *innermost,
                      struct pz_awaited *awaited)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    if (awaited->parked && note_lock(python, awaited, awaited->parked - at->object.body))
        return;

    struct pz_code *code = code_of(python, innermost);
    uint64_t values[MAX_SLOTS];
    size_t count = code ? read_values(python, innermost, code, code->stack_size, values) : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t object = values[i];
        if (pz_python_kind_of(python, object) == PZ_BUILTIN_METHOD)
            object = pz_python_word(python, object + at->builtin.self);
        if (note_lock(python, awaited, object))
            return;
    }
}

/* The start of glibc's pthread_mutex_t. */
struct glibc_mutex {
    int32_t lock, count, owner, users, kind;
};
enum { LOCKED_WITH_WAITERS = 2, RECURSIVE_KIND = 1, KIND_MASK = 3, NO_ELISION_FLAG = 512 };

/* A mutex that is shared between processes, is robust or inherits priority is not recognised. */
static bool read_mutex(pid_t pid, uint64_t futex, struct glibc_mutex *mutex)
{
    if (futex % sizeof(uint64_t) || !pz_read_memory(pid, futex, mutex, sizeof *mutex) ||
        mutex->kind & ~(KIND_MASK | NO_ELISION_FLAG))
        return false;
    bool is_recursive = (mutex->kind & KIND_MASK) == RECURSIVE_KIND;
    return mutex->lock == LOCKED_WITH_WAITERS && mutex->owner > 0 && mutex->users > 0 &&
           (is_recursive ? mutex->count > 0 : mutex->count == 0);
}

static pid_t owner_of_mutex(pid_t pid, pid_t waiter_tid, uint64_t futex)
{
    struct glibc_mutex mutex;
    if (!read_mutex(pid, futex, &mutex) || mutex.owner == waiter_tid)
        return 0;
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/task/%d", pid, mutex.owner);
    return access(path, F_OK) == 0 ? mutex.owner : 0;
}

static void examine_wait(struct pz_python *python, struct pz_python_thread *waiter, uint64_t futex)
{
    struct pz_awaited *awaited = &waiter->awaited;
    *awaited = (struct pz_awaited){.futex = futex};

    /* From Python 3.13, a thread waits for a PyMutex on a semaphore of its own. That is in an entry
     * of the parking lot, just after the address of the PyMutex. */
    if (python->layout.has_parking_lot)
        awaited->parked = pz_python_word(python, futex - sizeof(uint64_t));

    if (waiter->frames.count == 0)
        return;
    const struct pz_python_frame *innermost = frame_at(waiter, waiter->frames.count - 1);
    enum pz_code_role role = role_of(python, innermost);
    awaited->is_notification = role == PZ_WAITS_ON_CONDITION;
    if (role == PZ_ENTERS_CONDITION)
        awaited->condition = self_of(python, innermost);
    if (!awaited->is_notification)
        find_lock(python, innermost, awaited);
}

static pid_t holder_of_gil(struct pz_python *python)
{
    if (python->gil_holder.tick == python->tick)
        return python->gil_holder.tid;
    python->gil_holder.tick = python->tick;
    python->gil_holder.tid = 0;

    struct {
        uint64_t holder;
        int32_t is_locked;
    } gil;
    if (!pz_read_memory(python->pid, python->layout.gil.holder, &gil, sizeof gil) ||
        gil.is_locked != 1)
        return 0;
    /* A thread that has ended may have had its state at the same address. */
    uint64_t newest_id = 0;
    for (size_t slot = 0; slot < python->threads.capacity; slot++) {
        const struct pz_python_thread *thread = thread_at(python, slot);
        if (thread && thread->state == gil.holder && thread->id > newest_id) {
            newest_id = thread->id;
            python->gil_holder.tid = thread->tid;
        }
    }
    return python->gil_holder.tid;
}

static pid_t holder_of_lock(struct pz_python *python, const struct pz_awaited *awaited)
{
    /* Many threads may wait for one lock. */
    if (python->lock_holder.tick == python->tick && python->lock_holder.lock == awaited->lock &&
        python->lock_holder.tid)
        return python->lock_holder.tid;
    python->lock_holder.tick = python->tick;
    python->lock_holder.lock = awaited->lock;
    python->lock_holder.tid = awaited->is_reentrant ? owner_of_rlock(python, awaited)
                                                    : thread_inside_with(python, awaited);
    return python->lock_holder.tid;
}

enum pz_waiting pz_refine_wait(struct pz_python *python, pid_t tid, enum pz_waiting waiting)
{
    const struct pz_python_thread *thread = python ? pz_python_thread(python, tid) : NULL;
    bool is_vague = waiting == PZ_WAITING_LOCK || waiting == PZ_WAITING_SLEEP ||
                    waiting == PZ_WAITING_POLL || waiting == PZ_WAITING_PIPE;
    if (!thread || !is_vague)
        return waiting;
    for (size_t i = thread->frames.count; i-- > 0;) {
        enum pz_code_role role = role_of(python, frame_at(thread, i));
        if (role == PZ_WAITS_FOR_CHILD)
            return PZ_WAITING_CHILD;
        /* A timer that has fired may wait in the function that it calls. */
        if (role == PZ_WAITS_FOR_TIME && waiting == PZ_WAITING_LOCK && i + 1 < thread->frames.count)
            return PZ_WAITING_SLEEP;
        if (role != PZ_HELPS_TO_WAIT && role != PZ_WAITS_ON_CONDITION)
            break;
    }
    return waiting;
}

struct pz_futex_wait pz_examine_futex(pid_t pid, struct pz_python *python, pid_t waiter_tid,
                                      uint64_t futex)
{
    struct pz_futex_wait wait = {PZ_WAITING_LOCK, 0};
    struct pz_python_thread *waiter = python ? pz_python_thread(python, waiter_tid) : NULL;
    if (python && futex >= python->layout.gil.start && futex < python->layout.gil.end) {
        wait = (struct pz_futex_wait){PZ_WAITING_GIL, holder_of_gil(python)};
    } else if (!waiter) {
        wait.holder_tid = owner_of_mutex(pid, waiter_tid, futex);
    } else {
        struct pz_awaited *awaited = &waiter->awaited;
        if (awaited->futex != futex)
            examine_wait(python, waiter, futex);
        wait.waiting = pz_refine_wait(python, waiter_tid, PZ_WAITING_LOCK);
        if (awaited->lock)
            wait.holder_tid = holder_of_lock(python, awaited);
        else if (!awaited->is_notification)
            wait.holder_tid = owner_of_mutex(pid, waiter_tid, futex);
    }
    if (wait.holder_tid == waiter_tid)
        wait.holder_tid = 0;
    return wait;
}
