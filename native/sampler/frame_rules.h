/* How to find the caller of the code at an instruction, from a library's .eh_frame. */
#ifndef PZ_SAMPLER_FRAME_RULES_H
#define PZ_SAMPLER_FRAME_RULES_H

#include <stdbool.h>
#include <stdint.h>

enum pz_register_place {
    PZ_REGISTER_UNKNOWN,
    PZ_REGISTER_UNDEFINED, /* For the return address, this marks the outermost frame. */
    PZ_REGISTER_UNCHANGED,
    PZ_REGISTER_SAVED, /* at `offset` from the CFA */
};

struct pz_register_rule {
    enum pz_register_place place;
    int64_t offset;
};

/* The CFA, or canonical frame address, is the stack pointer that the caller had. */
struct pz_frame_rule {
    uint64_t start;  /* of the instructions that it covers, which are all in one function */
    bool is_from_fp; /* The CFA is at an offset from the frame pointer, not the stack pointer. */
    int64_t cfa_offset;
    struct pz_register_rule fp, return_address;
};

/* The rules of one file, which all processes share and which last as long as the sampler. */
struct pz_frame_rules;

/* Whether this machine has libdw, without which no file has rules. */
bool pz_can_read_frame_rules(void);

/* Returns NULL if the file has none. */
struct pz_frame_rules *pz_frame_rules_of(const char *path);

/* The same for the vDSO, of which the sampler has the same as every process. */
struct pz_frame_rules *pz_frame_rules_of_vdso(void);

/* `offset` is the instruction's in the file. Returns NULL if it has no rule of this simple kind.
 * The rule lasts until the next call. */
const struct pz_frame_rule *pz_frame_rule_at(struct pz_frame_rules *rules, uint64_t offset);

#endif
