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

PZ_INLINE bool starts_with(struct pz_text text, const char *prefix)
{
    return text.size >= strlen(prefix) && !memcmp(text.bytes, prefix, strlen(prefix));
}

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

/* torch.profiler puts the number of each of its steps in the name. */
static struct pz_name *find_name(const struct pz_record_function *range)
{
    const char *bytes = torch.name(range);
    struct pz_text text = {bytes, strlen(bytes)};
    if (starts_with(text, "ProfilerStep#"))
        text.size = strlen("ProfilerStep");
    struct pz_name *name = pz_name_of(text);
    if (pz_unlikely(!pz_load(&name->zone)) && name->number)
        pz_store(&name->zone, pz_private_zone(name->text, "", 0, PZ_ZONE_NATIVE));
    return name;
}

/* This spares most ends a second search for the name. Each entry has the address of the last range
 * to begin with that place, and below it the number of its name. It is read and written whole. */
enum { REMEMBERED_RANGES = 1021, NAME_NUMBER_BITS = 16 };
static uint64_t remembered[REMEMBERED_RANGES];

static uint64_t *place_of(const struct pz_record_function *range)
{
    return &remembered[(uintptr_t)range % REMEMBERED_RANGES];
}

static uint64_t above_number(const struct pz_record_function *range)
{
    return (uint64_t)(uintptr_t)range << NAME_NUMBER_BITS;
}

static const struct pz_name *recall_name(const struct pz_record_function *range)
{
    uint64_t number = pz_load(place_of(range)) ^ above_number(range);
    return number >> NAME_NUMBER_BITS ? find_name(range) : pz_name_by_number((uint32_t)number);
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
    const struct pz_name *name = find_name(range);
    pz_store(place_of(range), above_number(range) | name->number);
    pz_private_begin_range(pz_load(&name->zone), key_of(range));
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
    const struct pz_name *name = recall_name(range);
    pz_end((pz_call){key_of(range), pz_load(&name->zone)});
    if (starts_with(name->text, "autograd::engine::evaluate_function"))
        pz_store(&training.has_gradients, true);
    else if (starts_with(name->text, "Optimizer.step#"))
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

/* ---- For integrations/pytorch/observer.py. Both return the handle that removes the callback. ----
 */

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
