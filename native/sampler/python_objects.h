/* Reads simple objects from a Python process. Any bytes may be there, so nothing is trusted. */
#ifndef PZ_SAMPLER_PYTHON_OBJECTS_H
#define PZ_SAMPLER_PYTHON_OBJECTS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "format/python_layout.h"
#include "support/map.h"
#include "support/vector.h"

struct pz_samples_file;

/* One sampled Python process. Each part names the file that keeps it. */
struct pz_python {
    pid_t pid;
    struct pz_python_layout layout;
    struct pz_samples_file *file;
    uint64_t tick;

    /* python_objects.c */
    struct pz_map kinds; /* by the address of a type or of a method's definition */

    /* python_code.c */
    struct pz_map codes; /* by address */

    /* python_threads.c */
    struct pz_map threads; /* by tid */
    uint64_t settled_id;   /* Every thread's state up to this one has been seen to start. */

    /* python_stacks.c */
    struct pz_vector added_frames, spare_frames; /* of struct pz_python_frame */
    uint64_t awaited_future;

    /* holders.c */
    struct {
        uint64_t tick, lock;
        pid_t tid;
    } gil_holder, lock_holder;
};

/* This has room for a word at any offset of the layout's. */
typedef uint8_t pz_object_bytes[PZ_PYTHON_MAX_OFFSET + sizeof(uint64_t)];

enum { PZ_SLOT_BYTES = 8, PZ_CODE_UNIT_BYTES = 2 };

static inline uint64_t pz_word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static inline uint32_t pz_int_at(const uint8_t *bytes, size_t offset)
{
    uint32_t number;
    memcpy(&number, bytes + offset, sizeof number);
    return number;
}

/* Returns 0 if the word cannot be read. */
uint64_t pz_python_word(const struct pz_python *python, uint64_t address);

/* These two return memory that the caller frees, or NULL. A string is in UTF-8 and ends in a NUL.
 * `data` gets the address of its characters. */
char *pz_python_string(const struct pz_python *python, uint64_t address, uint64_t *data);
uint8_t *pz_python_bytes(const struct pz_python *python, uint64_t address, size_t *size);

enum pz_object_kind {
    PZ_OTHER_OBJECT = 1,
    PZ_GENERATOR,         /* or a coroutine, or an async generator */
    PZ_GENERATOR_WRAPPER, /* Its first field is what it awaits. */
    PZ_FUTURE_ITERATOR,   /* Its first field is its future. */
    PZ_BUILTIN_METHOD,
    PZ_METHOD_DESCRIPTOR,
    PZ_BOUND_METHOD,
    PZ_FUNCTION,
    PZ_LOCK,
    PZ_RLOCK,
    PZ_EXIT_DEFINITION, /* the PyMethodDef of an __exit__ */
};

enum pz_object_kind pz_python_kind_of_type(struct pz_python *python, uint64_t type);
enum pz_object_kind pz_python_kind_of(struct pz_python *python, uint64_t object);
bool pz_python_defines_exit(struct pz_python *python, uint64_t definition);

#endif
