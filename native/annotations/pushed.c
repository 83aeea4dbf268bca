/* Keeps each thread's pushed ranges, and finds the one that a pop means.
 *
 * NVTX and ITT have one stack for each thread and domain. In Python, tasks and generators take
 * turns on a thread, and one's pop would end another's range. So a pop looks among the ranges of
 * its own task first, and passes over any whose `with` is in a generator that is not running.
 */

#include <perfzone.h>
#include <pthread.h>

#include "allocations/own.h"
#include "annotations/ranges.h"
#include "annotations/thread_names.h"
#include "support/map.h"
#include "support/pool.h"

/* The recorder warns at half this depth, unless the ranges belong to many tasks. */
enum { MAX_RANGES = 2 * PZ_MAX_DEPTH };

/* Ranges of two domains may end in any order, which deserves no warning. */
enum { KEY_FLAGS = PZ_KEY_NATIVE | PZ_KEY_RESUMABLE };

struct range {
    struct range *older, *newer; /* in the domain */
    struct range *outer;         /* in the domain and the task */
    uintptr_t task, block;       /* as in pz_range_caller */
    uint64_t id;
    uint32_t zone;
    bool is_begun;
};

/* One thread's ranges in one domain. */
struct stack {
    const void *domain;
    struct range *newest;
    struct range *innermost; /* of those that are in no task */
    struct pz_map tasks;     /* the innermost range of each task that has any */
    int depth;
    int unlisted; /* the innermost ranges, for which there was no room */
};

struct thread {
    struct stack *last_used;
    struct pz_map stacks; /* by domain */
    struct pz_pool ranges;
    size_t names_seen; /* for pz_take_thread_name */
};

static _Thread_local struct thread *this_thread;

/* ---- Each thread's state ---- */

static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *state)
{
    PZ_OWN_ALLOCATIONS;
    struct thread *thread = state;
    this_thread = NULL;
    for (size_t at = 0; at < thread->stacks.capacity; at++) {
        struct stack *stack = thread->stacks.entries[at].value;
        if (stack)
            pz_map_free(&stack->tasks);
        free(stack);
    }
    pz_map_free(&thread->stacks);
    pz_pool_free(&thread->ranges);
    free(thread);
}

__attribute__((constructor)) static void watch_thread_exits(void)
{
    has_exit_key = !pthread_key_create(&exit_key, on_thread_exit);
}

static struct stack *add_stack(const void *domain)
{
    PZ_OWN_ALLOCATIONS;
    if (!this_thread) {
        this_thread = calloc(1, sizeof *this_thread);
        if (!this_thread)
            return NULL;
        this_thread->ranges.item_bytes = sizeof(struct range);
        if (has_exit_key)
            pthread_setspecific(exit_key, this_thread);
    }
    struct stack *stack = calloc(1, sizeof *stack);
    if (!stack || !pz_map_put(&this_thread->stacks, (uintptr_t)domain, stack)) {
        free(stack);
        return NULL;
    }
    stack->domain = domain;
    return stack;
}

static PZ_NOINLINE struct stack *switch_stack(const void *domain)
{
    struct stack *stack = this_thread ? pz_map_get(&this_thread->stacks, (uintptr_t)domain) : NULL;
    if (!stack) {
        struct pz_overhead overhead = pz_private_overhead_begin();
        stack = add_stack(domain);
        pz_private_overhead_end(overhead);
    }
    if (stack)
        this_thread->last_used = stack;
    return stack;
}

/* Returns NULL if memory has run out. */
PZ_INLINE struct stack *stack_of(const void *domain)
{
    struct stack *stack = this_thread ? this_thread->last_used : NULL;
    return pz_likely(stack && stack->domain == domain) ? stack : switch_stack(domain);
}

/* ---- The lists of a stack ---- */

PZ_INLINE struct range *innermost_of(const struct stack *stack, uintptr_t task)
{
    return task ? pz_map_get(&stack->tasks, task) : stack->innermost;
}

static PZ_NOINLINE bool set_innermost_of_task(struct stack *stack, uintptr_t task,
                                              struct range *range)
{
    PZ_OWN_ALLOCATIONS;
    return range ? pz_map_put(&stack->tasks, task, range)
                 : pz_map_take(&stack->tasks, task) != NULL;
}

/* Returns false if memory has run out. */
PZ_INLINE bool set_innermost(struct stack *stack, uintptr_t task, struct range *range)
{
    if (task)
        return set_innermost_of_task(stack, task, range);
    stack->innermost = range;
    return true;
}

static PZ_NOINLINE bool grow_pool(struct thread *thread)
{
    PZ_OWN_ALLOCATIONS;
    struct pz_overhead overhead = pz_private_overhead_begin();
    bool has_grown = pz_pool_grow(&thread->ranges);
    pz_private_overhead_end(overhead);
    return has_grown;
}

/* Returns NULL if there is no room. */
PZ_INLINE struct range *add_range(struct thread *thread, struct stack *stack,
                                  struct pz_range_caller caller, uint64_t id)
{
    if (pz_unlikely(stack->unlisted || stack->depth == MAX_RANGES))
        return NULL;
    if (pz_unlikely(!thread->ranges.free) && !grow_pool(thread))
        return NULL;
    struct range *range = pz_pool_take(&thread->ranges);
    *range = (struct range){.older = stack->newest,
                            .outer = innermost_of(stack, caller.task),
                            .task = caller.task,
                            .block = caller.block,
                            .id = id};
    if (!set_innermost(stack, caller.task, range)) {
        pz_pool_give(&thread->ranges, range);
        return NULL;
    }
    if (stack->newest)
        stack->newest->newer = range;
    stack->newest = range;
    stack->depth++;
    return range;
}

PZ_INLINE void remove_range(struct thread *thread, struct stack *stack, struct range *range)
{
    struct range *inner = innermost_of(stack, range->task);
    if (pz_likely(inner == range)) {
        set_innermost(stack, range->task, range->outer);
    } else {
        while (inner->outer != range)
            inner = inner->outer;
        inner->outer = range->outer;
    }
    if (range->older)
        range->older->newer = range->newer;
    if (range->newer)
        range->newer->older = range->older;
    else
        stack->newest = range->older;
    stack->depth--;
    pz_pool_give(&thread->ranges, range);
}

/* ---- Pushing and popping ---- */

PZ_INLINE uint64_t key_of(const struct range *range) { return (uintptr_t)range | KEY_FLAGS; }

static PZ_NOINLINE struct pz_pushed push_unlisted(struct stack *stack, const struct pz_name *name)
{
    static struct pz_mistake too_deep;
    if (!stack)
        return (struct pz_pushed){-1, false};
    if (name && !stack->unlisted)
        pz_warn_of_mistake(&too_deep,
                           "ranges are left out from '%.200s' on, as too many are open; something "
                           "pushes ranges and never pops them",
                           name);
    int level = stack->depth + stack->unlisted;
    if (level < INT32_MAX)
        stack->unlisted++;
    return (struct pz_pushed){level, false};
}

struct pz_pushed pz_push_range(const void *domain, struct pz_name *name, uint64_t id)
{
    /* These two may run Python's finalisers, and so other ranges. */
    struct pz_range_caller caller = pz_find_caller(true);
    bool is_wanted = name && pz_is_receiving();
    uint32_t zone = is_wanted ? pz_zone_of(name) : 0;

    struct stack *stack = stack_of(domain);
    struct thread *thread = this_thread;
    struct range *range = stack ? add_range(thread, stack, caller, id) : NULL;
    if (pz_unlikely(!range))
        return push_unlisted(stack, name);
    pz_take_thread_name(&thread->names_seen);
    range->zone = zone;
    range->is_begun = is_wanted && pz_private_begin_range(zone, key_of(range));
    if (pz_unlikely(caller.is_unwatched) && range->is_begun)
        pz_private_unwatch(key_of(range), caller.may_yield);
    return (struct pz_pushed){stack->depth - 1, range->is_begun};
}

static PZ_NOINLINE struct range *find_among_blocks(const struct stack *stack,
                                                   struct pz_range_caller caller)
{
    struct range *innermost = innermost_of(stack, caller.task);
    if (caller.block) {
        for (struct range *range = innermost; range; range = range->outer)
            if (range->block == caller.block)
                return range;
        /* One task may begin a generator and another finish it. */
        for (struct range *range = stack->newest; range; range = range->older)
            if (range->block == caller.block)
                return range;
    }
    const struct pz_range_hooks *hooks = pz_acquire(&pz_reception->hooks);
    for (struct range *range = innermost; range; range = range->outer)
        if (!range->block || !hooks || hooks->is_running(range->block))
            return range;
    return stack->newest;
}

/* Returns the range that a pop by this caller means, or NULL. */
PZ_INLINE struct range *find_range(const struct stack *stack, struct pz_range_caller caller)
{
    struct range *range = innermost_of(stack, caller.task);
    if (pz_likely(range && range->block == caller.block))
        return range;
    return find_among_blocks(stack, caller);
}

int pz_pop_range(const void *domain)
{
    struct pz_range_caller caller = pz_find_caller(false);
    struct stack *stack = stack_of(domain);
    if (pz_unlikely(stack && stack->unlisted)) {
        stack->unlisted--;
        return stack->depth + stack->unlisted;
    }
    struct range *range = stack ? find_range(stack, caller) : NULL;
    if (pz_unlikely(!range)) {
        if (pz_is_receiving())
            pz_private_warn("a pop found no range open on its thread and in its domain, and is "
                            "ignored. A range that another thread has pushed stays unfinished");
        return -1;
    }
    if (range->is_begun)
        pz_end((pz_call){key_of(range), range->zone});
    remove_range(this_thread, stack, range);
    return stack->depth;
}

bool pz_is_pushed_innermost(const void *domain, uint64_t id)
{
    struct pz_range_caller caller = pz_find_caller(false);
    const struct stack *stack = stack_of(domain);
    const struct range *range = stack && !stack->unlisted ? innermost_of(stack, caller.task) : NULL;
    return range && (!id || range->id == id) && pz_private_is_innermost(key_of(range));
}

/* ---- Marks ---- */

static const char DOMAIN_OF_MARKS;

bool pz_begin_mark(struct pz_name *name)
{
    bool is_begun = pz_push_range(&DOMAIN_OF_MARKS, name, 0).is_begun;
    if (is_begun)
        pz_tag_range(PZ_TAG_MARK, (struct pz_value){.type = PZ_BOOL, .bits = true});
    return is_begun;
}

void pz_end_mark(void) { pz_pop_range(&DOMAIN_OF_MARKS); }
