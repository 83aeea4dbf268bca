/* Copies of the memory that holds a stack, taken as close together as the kernel allows. What is
 * the same in all is taken to have been so in between. */
#ifndef PZ_SAMPLER_PYTHON_COPIES_H
#define PZ_SAMPLER_PYTHON_COPIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* One system call takes 1,024 spans, and each of these is read for each copy. */
enum { PZ_COPIES = 3, PZ_MAX_SPANS = 340, PZ_COPY_BYTES = 1 << 21 };

struct pz_span {
    uint64_t address;
    size_t size;
};

struct pz_copy {
    struct pz_span spans[PZ_MAX_SPANS];
    size_t offsets[PZ_MAX_SPANS]; /* of each span in `bytes` */
    size_t count, used_bytes;
    uint8_t bytes[PZ_COPY_BYTES];
};

/* Something small that is read just before the last copy. */
struct pz_between {
    struct pz_span span;
    void *into;
};
enum { PZ_MAX_BETWEEN = 2 };

void pz_clear_copy(struct pz_copy *copy);

/* Adds a span to be read, joining it to one that is near. Returns false if there is no room. */
bool pz_plan_span(struct pz_copy *copy, struct pz_span span);

/* Reads the copies in order, with `between` before the last, and the spans of the last in reverse.
 * So if the outermost frames were planned first, the copies of each frame enclose those of its
 * callees. Returns false unless all could be read. */
bool pz_take_copies(pid_t pid, struct pz_copy *copies, size_t count,
                    const struct pz_between *between, size_t between_count);

/* Returns NULL unless the copy has the whole span. */
const uint8_t *pz_find_span(const struct pz_copy *copy, struct pz_span span);

/* Reads the pages of a span into the copy now. Returns the span's bytes, or NULL. */
const uint8_t *pz_fetch_span(pid_t pid, struct pz_copy *copy, struct pz_span span);

/* Lengthens a span by up to `more` bytes, but not into another page, which may not be mapped. */
struct pz_span pz_extend_span(struct pz_span span, size_t more);

#endif
