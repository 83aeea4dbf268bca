/* Turns a thread's registers and a copy of its stack into native frames. */
#ifndef PZ_SAMPLER_UNWIND_H
#define PZ_SAMPLER_UNWIND_H

#include <stddef.h>
#include <stdint.h>

#include "sampler/libraries.h"

enum { PZ_MAX_NATIVE_FRAMES = 128 };

/* One instant of a thread. A register that is not known is 0. */
struct pz_snapshot {
    uint64_t pc, sp, fp;
    uint64_t link;     /* arm64's register for the return address */
    const char *stack; /* from `sp` upwards */
    size_t stack_bytes;
};

struct pz_native_frame {
    const struct pz_mapping *library;
    uint64_t offset; /* in its file */
    uint64_t
        rule_start; /* Frames of a library that share this are in one function, unless it is 0. */
};

struct pz_native_frames {
    struct pz_native_frame frames[PZ_MAX_NATIVE_FRAMES]; /* innermost first */
    size_t count;
    const struct pz_mapping *boundary_library; /* that of the frame at the boundary, if reached */
    bool is_too_soon; /* It met a library that is new, and the mappings may not be read yet. */
};

/* Unwinds up to the frame that holds the address `boundary`, which is left out, or to the outermost
 * frame if that is 0. If the copy is too short, the outer frames are missing. If anything else goes
 * amiss, the rules may have been wrong, and only the innermost frame is given. */
void pz_unwind(struct pz_libraries *libraries, const struct pz_snapshot *snapshot,
               uint64_t boundary, struct pz_native_frames *found);

#endif
