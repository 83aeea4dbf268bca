/* Follows the frame rules outwards, and never guesses. */
#include "sampler/unwind.h"

#include <string.h>

/* arm64 may sign a return address, in the bits above these. */
#if defined(__aarch64__)
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#else
#define ADDRESS_MASK UINT64_MAX
#endif

/* No sound rule gives a frame larger than this. */
enum { MAX_FRAME_BYTES = 1 << 20 };

enum step { STEPPED, REACHED_BOUNDARY, REACHED_OUTERMOST, RAN_OUT, FAILED };

struct registers {
    uint64_t pc, sp, fp, link;
};

/* Returns the caller's value of a register, or 0 if that is not known. */
static uint64_t restore(const struct pz_snapshot *snapshot, struct pz_register_rule rule,
                        uint64_t cfa, uint64_t current)
{
    if (rule.place == PZ_REGISTER_UNCHANGED)
        return current;
    uint64_t value = 0;
    uint64_t at = cfa + (uint64_t)rule.offset - snapshot->sp;
    if (rule.place != PZ_REGISTER_SAVED)
        return 0;
    if (at < snapshot->stack_bytes && snapshot->stack_bytes - at >= sizeof value)
        memcpy(&value, snapshot->stack + at, sizeof value);
    return value;
}

static enum step step(const struct pz_snapshot *snapshot, struct pz_native_frame *frame,
                      uint64_t boundary, struct registers *registers)
{
    struct pz_frame_rules *rules = frame->library->rules;
    const struct pz_frame_rule *rule = rules ? pz_frame_rule_at(rules, frame->offset) : NULL;
    if (!rule)
        return FAILED;
    frame->rule_start = rule->start;
    if (rule->return_address.place == PZ_REGISTER_UNDEFINED)
        return boundary ? FAILED : REACHED_OUTERMOST;
    uint64_t cfa = (rule->is_from_fp ? registers->fp : registers->sp) + (uint64_t)rule->cfa_offset;
    if (cfa - registers->sp > MAX_FRAME_BYTES)
        return FAILED;
    if (registers->sp <= boundary && boundary < cfa)
        return REACHED_BOUNDARY;
    if (cfa - snapshot->sp > snapshot->stack_bytes)
        return RAN_OUT;

    uint64_t pc = restore(snapshot, rule->return_address, cfa, registers->link) & ADDRESS_MASK;
    if (!pc)
        return FAILED;
    /* A return address follows its call, which may be the last instruction of a function. */
    *registers = (struct registers){
        .pc = pc - 1, .sp = cfa, .fp = restore(snapshot, rule->fp, cfa, registers->fp)};
    return STEPPED;
}

static void unwind_once(struct pz_libraries *libraries, const struct pz_snapshot *snapshot,
                        uint64_t boundary, struct pz_native_frames *found)
{
    struct registers registers = {snapshot->pc, snapshot->sp, snapshot->fp, snapshot->link};
    found->count = 0;
    found->boundary_library = NULL;
    found->is_too_soon = false;
    libraries->is_stale = false;
    enum step outcome = STEPPED;
    while (outcome == STEPPED && found->count < PZ_MAX_NATIVE_FRAMES) {
        const struct pz_mapping *library = pz_library_at(libraries, registers.pc);
        if (!library) {
            outcome = FAILED;
            break;
        }
        struct pz_native_frame *frame = &found->frames[found->count++];
        *frame = (struct pz_native_frame){
            .library = library, .offset = registers.pc - library->start + library->offset};
        outcome = step(snapshot, frame, boundary, &registers);
    }
    if (outcome == REACHED_BOUNDARY)
        found->boundary_library = found->frames[--found->count].library;
    else if (outcome == FAILED)
        found->count = pz_min(found->count, 1);
}

void pz_unwind(struct pz_libraries *libraries, const struct pz_snapshot *snapshot,
               uint64_t boundary, struct pz_native_frames *found)
{
    unwind_once(libraries, snapshot, boundary, found);
    if (pz_libraries_refresh(libraries))
        unwind_once(libraries, snapshot, boundary, found);
    else
        found->is_too_soon = libraries->is_stale;
}
