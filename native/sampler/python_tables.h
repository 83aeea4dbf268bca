/* Decodes a code object's tables of lines and of exception handlers, which may hold any bytes. */
#ifndef PZ_SAMPLER_PYTHON_TABLES_H
#define PZ_SAMPLER_PYTHON_TABLES_H

#include <stdint.h>

#include "support/vector.h"

/* Instructions that are on one line. They begin where the run before them ends. */
struct pz_line_run {
    uint32_t end, line;
};

/* Returns false if memory runs out. */
bool pz_decode_lines(const uint8_t *table, size_t size, uint32_t first_line,
                     struct pz_vector *runs);

/* An instruction that has no line of its own, such as the jump that closes some loops, gets that of
 * the one before it. Returns 0 for one that the table does not reach. */
uint32_t pz_line_at(const struct pz_vector *runs, uint32_t instruction);

/* An exception at an instruction leaves `depth` values on the frame's stack, and goes to `target`.
 * So those values, among which is the __exit__ of each open `with`, are live at the instruction. */
struct pz_handler {
    uint32_t target, depth;
};

/* Both fields are 0 if there is none. */
struct pz_handler pz_handler_at(const uint8_t *table, size_t size, uint32_t instruction);

#endif
