/* The code objects of a Python process, each read once and then checked whenever it is seen. */
#ifndef PZ_SAMPLER_PYTHON_CODE_H
#define PZ_SAMPLER_PYTHON_CODE_H

#include "format/samples.h"
#include "sampler/python_objects.h"
#include "sampler/python_tables.h"

/* What a few functions of the standard library, and of perfzone, mean when they are on a stack. */
enum pz_code_role {
    PZ_ORDINARY_CODE,
    PZ_PASSES_CALL_ON,   /* It is perfzone's, and would only stand between the program's frames. */
    PZ_ENTERS_CONDITION, /* It takes a Condition's lock. */
    PZ_WAITS_ON_CONDITION, /* It has released a Condition's lock. */
    PZ_HELPS_TO_WAIT,      /* Its caller says what the wait is for. */
    PZ_WAITS_FOR_TIME,
    PZ_WAITS_FOR_CHILD,
};

enum { PZ_WITNESS_BYTES = 64, PZ_WITNESSES = 3 };

struct pz_code {
    uint64_t address;
    char *name, *path;
    enum pz_code_role role;
    bool can_await;
    uint32_t length; /* in code units */
    uint32_t first_traceable, local_count, stack_size;
    uint8_t *bytecode;
    struct pz_vector lines; /* of struct pz_line_run */
    uint8_t *handlers;
    size_t handler_bytes;

    /* The rest is python_code.c's own. */
    uint64_t identity[6];
    struct pz_witness {
        uint64_t address;
        size_t size;
        uint8_t bytes[PZ_WITNESS_BYTES];
    } witnesses[PZ_WITNESSES];
    uint64_t checked_tick, witnessed_tick;
    struct pz_map copies; /* the address of each thread's own bytecode, by its index */
    uint32_t generation;
    pz_string_id name_id, path_id;
};

/* Returns NULL if no code object is there. Sets `is_new` if it had to be read, and otherwise leaves
 * that alone. The result lasts until the next check or tick. */
struct pz_code *pz_code_at(struct pz_python *python, uint64_t address, bool *is_new);

/* A code object may be freed, and another made at its address. This returns whether these, which
 * are outermost first, are all still what they were, and forgets any that is not. */
bool pz_check_codes(struct pz_python *python, struct pz_code *const *codes, size_t count);

/* Gives the index of the frame's instruction, which is -1 before the first on Python 3.11 and 3.12.
 * Returns false if the frame does not point into this code. */
bool pz_code_instruction(struct pz_python *python, struct pz_code *code, const uint8_t *frame,
                         int32_t *instruction);

bool pz_code_returns_at(const struct pz_python *python, const struct pz_code *code,
                        int32_t instruction);

pz_stack_id pz_code_add_frame(struct pz_python *python, pz_stack_id caller, struct pz_code *code,
                              uint32_t instruction);

void pz_forget_codes(struct pz_python *python);

#endif
