/* What the recorder does for the library that receives NVTX's and ITT's ranges. */

#include "record/base/generation.h"
#include "record/threads/attach.h"
#include "record/threads/roaming.h"
#include "record/threads/stack.h"

enum { MAX_NESTED_ROAMING_CALLS = 8 };

static struct pz_reception reception = {.generation = &pz_generation};

struct pz_reception *pz_private_reception(void) { return &reception; }

/* A thread that starts one request after another has not put each inside the last. */
void pz_private_park_concurrent(uint32_t zone)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    const struct pz_open_call *call = thread->fast.top;
    for (size_t count = 1; pz_is_roaming(call->key); call--, count++) {
        if (call->zone == zone || count == MAX_NESTED_ROAMING_CALLS) {
            pz_stack_park_above(thread, pz_stack_depth(thread) - count);
            return;
        }
    }
}
