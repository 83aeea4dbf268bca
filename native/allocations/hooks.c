/* The hooks in Python's and NumPy's tables of allocators.
 *
 * A hook replaces three pointers of a table, and leaves its context and its `free` alone. Freeing
 * therefore costs nothing, and each pointer can be swapped by itself while other threads allocate.
 *
 * Another tool, such as tracemalloc, may put its own functions on top of a hook. Its own
 * allocations then arrive here beside the program's. So the hook that first notices puts a new one
 * on top of the tool's, and a *buried* hook counts nothing. When the tool stops, it uncovers the
 * old hook again.
 */

#include "allocations/hooks.h"

#include <pthread.h>

#include "allocations/tally.h"

enum { NUMPY_TABLE = PZ_PYTHON_DOMAINS, TABLES, MAX_HOOKS = 16 };

/* One hook. It never changes once made, as a thread may be inside it or a tool may have a copy. */
struct hook {
    struct pz_allocator *table;
    struct pz_allocator beneath;
    enum pz_allocator_kind kind;
};

/* Changes need the mutex. The counts and pointers are also read without it. */
static struct {
    pthread_mutex_t mutex;
    bool has_looked_for_python;
    size_t user_count;
    uint64_t loss_count;
    struct pz_allocator *tables[TABLES];   /* each is NULL until it has been found */
    void *(*tops[TABLES])(void *, size_t); /* the hook's `malloc` that was last seen in each */
    size_t hook_count;
    struct hook hooks[MAX_HOOKS];
} state = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* ---- Counting ---- */

static bool counts_though_not_on_top(const struct hook *hook);

/* `is_on_top` says whether the hook's function that has been called is the one in its table. */
PZ_INLINE bool should_count(const struct hook *hook, bool is_on_top)
{
    return pz_likely(is_on_top) || counts_though_not_on_top(hook);
}

PZ_INLINE void *hook_malloc(const struct hook *hook, bool is_on_top, void *context, size_t bytes)
{
    struct pz_tally *tally = pz_tally();
    if (pz_unlikely(tally->paused))
        return hook->beneath.malloc(context, bytes);
    tally->paused = true;
    void *block = hook->beneath.malloc(context, bytes);
    pz_tally_new(tally, should_count(hook, is_on_top) ? block : NULL, bytes, hook->kind);
    return block;
}

static void *hook_calloc(const struct hook *hook, bool is_on_top, void *context, size_t count,
                         size_t item_bytes)
{
    struct pz_tally *tally = pz_tally();
    if (tally->paused)
        return hook->beneath.calloc(context, count, item_bytes);
    tally->paused = true;
    void *block = hook->beneath.calloc(context, count, item_bytes);
    pz_tally_new(tally, should_count(hook, is_on_top) ? block : NULL, count * item_bytes,
                 hook->kind);
    return block;
}

static void *hook_realloc(const struct hook *hook, bool is_on_top, void *context, void *old_block,
                          size_t bytes)
{
    struct pz_tally *tally = pz_tally();
    if (tally->paused)
        return hook->beneath.realloc(context, old_block, bytes);
    tally->paused = true;
    void *block = hook->beneath.realloc(context, old_block, bytes);
    pz_tally_resized(tally, old_block, should_count(hook, is_on_top) ? block : NULL, bytes,
                     hook->kind);
    return block;
}

/* The context is not ours, so only its own functions can tell a hook which one it is. */
#define DEFINE_FUNCTIONS(n)                                                                        \
    static void *malloc_##n(void *context, size_t bytes)                                           \
    {                                                                                              \
        const struct hook *hook = &state.hooks[n];                                                 \
        return hook_malloc(hook, pz_load(&hook->table->malloc) == malloc_##n, context, bytes);     \
    }                                                                                              \
    static void *calloc_##n(void *context, size_t count, size_t bytes)                             \
    {                                                                                              \
        const struct hook *hook = &state.hooks[n];                                                 \
        bool is_on_top = pz_load(&hook->table->calloc) == calloc_##n;                              \
        return hook_calloc(hook, is_on_top, context, count, bytes);                                \
    }                                                                                              \
    static void *realloc_##n(void *context, void *block, size_t bytes)                             \
    {                                                                                              \
        const struct hook *hook = &state.hooks[n];                                                 \
        bool is_on_top = pz_load(&hook->table->realloc) == realloc_##n;                            \
        return hook_realloc(hook, is_on_top, context, block, bytes);                               \
    }
#define LIST_FUNCTIONS(n) {.malloc = malloc_##n, .calloc = calloc_##n, .realloc = realloc_##n},
#define FOR_EACH_HOOK(X)                                                                           \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

FOR_EACH_HOOK(DEFINE_FUNCTIONS)
static const struct pz_allocator functions[MAX_HOOKS] = {FOR_EACH_HOOK(LIST_FUNCTIONS)};

/* ---- Putting hooks in and taking them out ---- */

/* The number of the hook whose functions are in `place`, or MAX_HOOKS if they are not a hook's. */
static size_t hook_in(const struct pz_allocator *place)
{
    size_t number = 0;
    while (number < MAX_HOOKS && functions[number].malloc != pz_load(&place->malloc))
        number++;
    return number;
}

/* A pointer that another tool has just changed is left as it is. */
static void swap_functions(struct pz_allocator *place, struct pz_allocator old,
                           const struct pz_allocator *new)
{
    __sync_bool_compare_and_swap(&place->realloc, old.realloc, new->realloc);
    __sync_bool_compare_and_swap(&place->calloc, old.calloc, new->calloc);
    __sync_bool_compare_and_swap(&place->malloc, old.malloc, new->malloc);
}

/* Returns the number of that table's hook for what is `beneath`, or MAX_HOOKS if none is left. */
static size_t find_or_make_hook(size_t table, struct pz_allocator beneath)
{
    struct hook wanted = {state.tables[table], beneath,
                          table == NUMPY_TABLE ? PZ_BY_NUMPY : PZ_BY_PYTHON};
    size_t number = 0;
    while (number < state.hook_count && (state.hooks[number].table != wanted.table ||
                                         state.hooks[number].beneath.malloc != beneath.malloc))
        number++;
    if (number == state.hook_count && number < MAX_HOOKS)
        state.hooks[state.hook_count++] = wanted;
    return number;
}

/* `place` is the table itself, or a tool's copy of it. */
static void put_hook_in(struct pz_allocator *place, size_t table)
{
    if (hook_in(place) < MAX_HOOKS)
        return;
    struct pz_allocator beneath = {.malloc = pz_load(&place->malloc),
                                   .calloc = pz_load(&place->calloc),
                                   .realloc = pz_load(&place->realloc)};
    size_t number = find_or_make_hook(table, beneath);
    if (number < MAX_HOOKS)
        swap_functions(place, beneath, &functions[number]);
}

static void take_hook_out(struct pz_allocator *place)
{
    size_t number = hook_in(place);
    if (number < MAX_HOOKS)
        swap_functions(place, functions[number], &state.hooks[number].beneath);
}

static struct pz_allocator *saved_by_tracemalloc(size_t table)
{
    return table == NUMPY_TABLE ? NULL : pz_table_saved_by_tracemalloc(state.tables[table]);
}

static void ignore_malloc_from(struct pz_code_range code)
{
    pz_store(&pz_shared_tally.ignored_callers.start, code.start);
    pz_store(&pz_shared_tally.ignored_callers.bytes, code.bytes);
}

/* If tracemalloc came first, its copy gets a hook too. That one hides what tracemalloc allocates,
 * and is on top once tracemalloc stops. */
static void hook_all_tables(void)
{
    bool is_tracing = false;
    for (size_t table = 0; table < TABLES; table++) {
        if (!state.tables[table])
            continue;
        struct pz_allocator *saved = saved_by_tracemalloc(table);
        if (saved) {
            put_hook_in(saved, table);
            is_tracing = true;
        }
        put_hook_in(state.tables[table], table);
        size_t top = hook_in(state.tables[table]);
        pz_store(&state.tops[table], top < MAX_HOOKS ? functions[top].malloc : NULL);
    }
    ignore_malloc_from(is_tracing ? pz_python_code() : (struct pz_code_range){0});
}

static void unhook_all_tables(void)
{
    for (size_t table = 0; table < TABLES; table++) {
        if (!state.tables[table])
            continue;
        struct pz_allocator *saved = saved_by_tracemalloc(table);
        if (saved)
            take_hook_out(saved);
        take_hook_out(state.tables[table]);
    }
}

/* ---- Living beside other tools ---- */

/* If another hook is on top, the call is a tool's own. If none is, a tool has just begun, and its
 * first call is on behalf of the program. */
static PZ_NOINLINE bool counts_though_not_on_top(const struct hook *hook)
{
    if (!pz_load(&state.user_count) || hook_in(hook->table) < MAX_HOOKS)
        return false;
    pthread_mutex_lock(&state.mutex);
    if (state.user_count)
        hook_all_tables();
    pthread_mutex_unlock(&state.mutex);
    return true;
}

/* Whether calls of the table are known to reach a hook. */
static bool leads_to_hook(size_t table)
{
    const struct pz_allocator *saved = saved_by_tracemalloc(table);
    return hook_in(state.tables[table]) < MAX_HOOKS || (saved && hook_in(saved) < MAX_HOOKS);
}

static PZ_NOINLINE void restore_hooks(void)
{
    pthread_mutex_lock(&state.mutex);
    for (size_t table = 0; table < TABLES; table++)
        if (state.tables[table] && !leads_to_hook(table))
            pz_store(&state.loss_count, state.loss_count + 1);
    hook_all_tables();
    pthread_mutex_unlock(&state.mutex);
}

uint64_t pz_private_hooks_check(void)
{
    for (size_t table = 0; table < TABLES; table++) {
        const struct pz_allocator *place = pz_load(&state.tables[table]);
        if (place && pz_unlikely(pz_load(&place->malloc) != pz_load(&state.tops[table])))
            restore_hooks();
    }
    return pz_load(&state.loss_count);
}

/* ---- Users ---- */

/* A thread that held the mutex has not come along. What it left half done is mended by a check. */
static void in_forked_child(void) { pthread_mutex_init(&state.mutex, NULL); }

/* Returns false if there is a Python, and one of its tables cannot be found. */
static bool find_python_tables(void)
{
    if (!pz_process_has_python())
        return true;
    if (!state.has_looked_for_python) {
        pthread_atfork(NULL, NULL, in_forked_child);
        for (int domain = 0; domain < PZ_PYTHON_DOMAINS; domain++)
            pz_store(&state.tables[domain], pz_find_python_table(domain));
        pz_store(&state.has_looked_for_python, true);
    }
    for (int domain = 0; domain < PZ_PYTHON_DOMAINS; domain++)
        if (!state.tables[domain])
            return false;
    return true;
}

bool pz_private_hooks_acquire(void)
{
    pthread_mutex_lock(&state.mutex);
    bool found = find_python_tables();
    if (found && !state.user_count)
        hook_all_tables();
    if (found)
        pz_store(&state.user_count, state.user_count + 1);
    pthread_mutex_unlock(&state.mutex);
    return found;
}

void pz_private_hooks_release(void)
{
    pthread_mutex_lock(&state.mutex);
    pz_store(&state.user_count, state.user_count - 1);
    if (!state.user_count)
        unhook_all_tables();
    pthread_mutex_unlock(&state.mutex);
}

bool pz_private_hooks_were_used(void) { return pz_load(&state.has_looked_for_python); }

void pz_private_hooks_add_numpy(struct pz_allocator *table)
{
    pthread_mutex_lock(&state.mutex);
    pz_store(&state.tables[NUMPY_TABLE], table);
    if (state.user_count)
        hook_all_tables();
    pthread_mutex_unlock(&state.mutex);
}
