/* Records what PyTorch reports to its RecordFunction callbacks: operators, autograd's nodes and the
 * ranges of record_function. A global callback sees every thread, and runs beside torch.profiler's.
 *
 * That interface is C++, and PyTorch promises nothing of it. integrations/pytorch/headers.py checks
 * it in the installed headers before anything here runs. */
#include <perfzone.h>
#include <string.h>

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

#define STARTS_WITH(text, prefix) (!strncmp(text, prefix, sizeof prefix - 1))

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

/* ---- The callbacks ---- */

/* torch.profiler puts the number of each of its steps in the name. */
static uint32_t zone_named(const char *name)
{
    if (STARTS_WITH(name, "ProfilerStep#"))
        name = "ProfilerStep";
    else if (!*name)
        name = "record_function";
    return pz_private_zone((struct pz_text){name, strlen(name)}, "", 0, PZ_ZONE_NATIVE);
}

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
    pz_private_begin_range(zone_named(torch.name(range)), key_of(range));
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
    const char *name = torch.name(range);
    pz_end((pz_call){key_of(range), zone_named(name)});
    if (STARTS_WITH(name, "autograd::engine::evaluate_function"))
        pz_store(&training.has_gradients, true);
    else if (STARTS_WITH(name, "Optimizer.step#"))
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
