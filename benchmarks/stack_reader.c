/* Stands in for the file of samples, so that stack_reader.py can see each stack as it is read. */
#include <string.h>

#include "sampler/writer.h"
#include "support/vector.h"

static struct pz_vector strings, frames;
static uint32_t generation;

uint32_t pz_samples_generation(const struct pz_samples_file *file) { return generation; }

pz_string_id pz_samples_string(struct pz_samples_file *file, const void *bytes, size_t size)
{
    pz_vector_push_pointer(&strings, strndup(bytes, size));
    return (pz_string_id)strings.count;
}

pz_string_id pz_samples_path(struct pz_samples_file *file, const char *path)
{
    return pz_samples_string(file, path, strlen(path));
}

pz_stack_id pz_samples_stack(struct pz_samples_file *file, const struct pz_stack_record *frame)
{
    *pz_vector_push(&frames, struct pz_stack_record) = *frame;
    return (pz_stack_id)frames.count;
}

const struct pz_stack_record *frame_of(pz_stack_id id)
{
    return &pz_vector_at(&frames, struct pz_stack_record, id - 1);
}

const char *text_of(pz_string_id id) { return pz_vector_at(&strings, char *, id - 1); }

void forget_frames(void) { frames.count = 0; }

void forget_strings(void)
{
    while (strings.count)
        free(pz_vector_at(&strings, char *, --strings.count));
    generation++;
}
