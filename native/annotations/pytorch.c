/* Records what PyTorch reports to its RecordFunction callbacks: operators, autograd's nodes and the
 * ranges of record_function. A global callback sees every thread, and runs beside torch.profiler's.
 *
 * That interface is C++, and PyTorch promises nothing of it. integrations/pytorch/headers.py checks
 * it in the installed headers before anything here runs. */
#include <perfzone.h>
#include <string.h>

#include "annotations/names.h"
#include "annotations/tensor_shapes.h"

/* at::RecordFunctionCallback */
struct callback {
    void (*start)(void);
    void (*end)(const struct pz_record_function *range, void *context);
    double sampling_probability;
    bool flags[16]; /* one for each scope, and then needs_inputs, needs_outputs and needs_ids */
};

/* What integrations/pytorch/observer.py has found. */
struct interface {
    uint64_t (*add_global_callback)(struct callback callback);
    uint64_t (*add_thread_local_callback)(struct callback callback);
    const char *(*name)(const struct pz_record_function *range);
    bool (*is_async)(const struct pz_record_function *range);
    size_t scopes;
};

/* These change only while no callback has been added. */
static struct interface torch;
static struct pz_torch_layout layout;
static uint32_t shapes_key; /* 0 unless shapes are wanted */

/* If a thread has this, it is called in place of recording. */
static _Thread_local void (*inspect)(const struct pz_record_function *range);

/* ---- Frames ---- */

/* The fields are read and written whole. */
static struct {
    bool has_gradients; /* A backward pass has run since an optimizer last took a step. */
    bool has_stepped;
    int64_t frame; /* the index of the last one that was begun here, or -1 */
} training = {.frame = -1};

/* Of several optimizers that share a backward pass, the first ends the frame. A program that marks
 * its own frames is left to do so. It may do that last in its loop, so one step goes by first. */
static void end_training_step(void)
{
    if (!pz_load(&training.has_gradients))
        return;
    pz_store(&training.has_gradients, false);
    if (pz_load(&training.has_stepped) && pz_private_frame_index() == pz_load(&training.frame))
        pz_store(&training.frame, pz_private_frame());
    pz_store(&training.has_stepped, true);
}

/* ---- Names ---- */

enum kind { ORDINARY, AUTOGRAD_NODE, OPTIMIZER_STEP };

/* What a range's name comes to. It is packed as the kind above the zone. */
struct meaning {
    uint32_t zone;
    enum kind kind;
};
enum { ZONE_BITS = 16, MEANING_BITS = ZONE_BITS + 2 };
_Static_assert(PZ_MAX_ZONES == 1 << ZONE_BITS, "a zone must fit its bits");

/* A model's arithmetic empties the CPU's caches between two operators, so that following pointers
 * to a name would be most of our cost. An entry here is one word, which is read and written whole:
 * the low bits of a key, above its meaning. */
struct cache {
    uint64_t entries[4093];
};

static struct cache by_name;  /* The key is a hash. */
static struct cache by_range; /* The key is an address. It spares an end from reading the name. */

PZ_INLINE void remember(struct cache *cache, uint64_t key, struct meaning meaning)
{
    uint64_t entry = key << MEANING_BITS | (uint64_t)meaning.kind << ZONE_BITS | meaning.zone;
    pz_store(&cache->entries[key % pz_length(cache->entries)], entry);
}

PZ_INLINE bool recall(const struct cache *cache, uint64_t key, struct meaning *meaning)
{
    uint64_t entry = pz_load(&cache->entries[key % pz_length(cache->entries)]);
    if (!entry) /* It is unused, and must not match the hash of an empty name, which is 0. */
        return false;
    uint64_t packed = entry ^ key << MEANING_BITS;
    *meaning = (struct meaning){packed % PZ_MAX_ZONES, (enum kind)(packed >> ZONE_BITS)};
    return !(packed >> MEANING_BITS);
}

static bool starts_with(const char *name, const char *prefix)
{
    return !strncmp(name, prefix, strlen(prefix));
}

static PZ_NOINLINE struct meaning work_out_meaning(const char *name)
{
    enum kind kind = ORDINARY;
    if (starts_with(name, "autograd::engine::evaluate_function"))
        kind = AUTOGRAD_NODE;
    else if (starts_with(name, "Optimizer.step#"))
        kind = OPTIMIZER_STEP;
    else if (starts_with(name, "ProfilerStep#")) /* torch.profiler adds the step's number. */
        name = "ProfilerStep";
    struct pz_text text = pz_name_of_string(name)->text;
    return (struct meaning){pz_private_zone(text, "", 0, PZ_ZONE_NATIVE), kind};
}

static struct meaning meaning_of(const struct pz_record_function *range)
{
    const char *name = torch.name(range);
    uint64_t hash = pz_hash_of_name((struct pz_text){name, strlen(name)});
    struct meaning meaning;
    if (pz_unlikely(!recall(&by_name, hash, &meaning))) {
        meaning = work_out_meaning(name);
        remember(&by_name, hash, meaning);
    }
    return meaning;
}

/* The low bits of an address are 0, and all the others fit an entry. */
static uint64_t address_of(const struct pz_record_function *range)
{
    return (uintptr_t)range / sizeof(void *);
}

/* ---- The callbacks ---- */

/* A range may be in a generator or end on another thread, so it need not nest with the others. */
static uint64_t key_of(const struct pz_record_function *range)
{
    return (uintptr_t)range | PZ_KEY_NATIVE | PZ_KEY_RESUMABLE;
}

/* An asynchronous range, such as a collective, goes on while its thread does other things. */
static void take_off_thread(uint64_t key)
{
    struct pz_suspended calls = {0};
    pz_private_suspend(key, PZ_UNSEEN, &calls);
    pz_private_abandon(&calls);
}

__attribute__((used)) static void begin_range(const struct pz_record_function *range)
{
    if (pz_unlikely(inspect)) {
        inspect(range);
        return;
    }
    /* The shapes are read first, so that this is no part of the operator's time. */
    struct pz_shapes shapes;
    shapes.size = 0;
    if (shapes_key)
        pz_describe_shapes(&layout, range, &shapes);

    bool is_async = torch.is_async(range);
    struct meaning meaning = meaning_of(range);
    remember(&by_range, address_of(range), meaning);
    pz_private_begin_range(meaning.zone, key_of(range));
    if (shapes.size) {
        struct pz_value tag = {shapes_key, PZ_TEXT, shapes.size, shapes.bytes};
        pz_private_annotate(PZ_TAG, &tag);
    }
    if (is_async)
        take_off_thread(key_of(range));
}

static void end_range(const struct pz_record_function *range, void *context)
{
    (void)context;
    struct meaning meaning;
    if (!recall(&by_range, address_of(range), &meaning))
        meaning = meaning_of(range);
    pz_end((pz_call){key_of(range), meaning.zone});
    if (meaning.kind == AUTOGRAD_NODE)
        pz_store(&training.has_gradients, true);
    else if (meaning.kind == OPTIMIZER_STEP)
        end_training_step();
}

/* The start callback returns an empty std::unique_ptr. C++ passes the place for that as a hidden
 * argument, which on arm64 is in a register that C cannot name. `hint 34` is a landing pad for
 * branch protection. */
#if defined(__aarch64__)
PZ_HIDDEN void pz_start_torch_range(void);
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl pz_start_torch_range\n"
        ".hidden pz_start_torch_range\n"
        ".type pz_start_torch_range, %function\n"
        "pz_start_torch_range:\n"
        "    hint 34\n"
        "    str xzr, [x8]\n"
        "    b begin_range\n"
        ".popsection");
#else
static void **pz_start_torch_range(void **result, const struct pz_record_function *range)
{
    *result = NULL;
    begin_range(range);
    return result;
}
#endif

/* ---- For observer.py, which later removes each callback by the handle that it gets ---- */

static struct callback new_callback(bool needs_inputs)
{
    struct callback callback = {(void (*)(void))pz_start_torch_range, NULL, 1.0, {0}};
    memset(callback.flags, true, torch.scopes);
    callback.flags[torch.scopes] = needs_inputs;
    return callback;
}

/* Shows the calling thread's ranges to `function` as they begin. */
PZ_EXPORT uint64_t pz_private_inspect_torch(const struct interface *interface,
                                            void (*function)(const struct pz_record_function *))
{
    torch = *interface;
    inspect = function;
    return torch.add_thread_local_callback(new_callback(true));
}

/* Records every thread's ranges, with their shapes if there is a layout. */
PZ_EXPORT uint64_t pz_private_observe_torch(const struct interface *interface,
                                            const struct pz_torch_layout *found)
{
    torch = *interface;
    inspect = NULL;
    if (found)
        layout = *found;
    shapes_key = found ? pz_private_string((struct pz_text){"shapes", strlen("shapes")}) : 0;
    struct callback callback = new_callback(found != NULL);
    callback.end = end_range;
    return torch.add_global_callback(callback);
}
