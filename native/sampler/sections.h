/* Builds the sections of a file of samples, and reads them back. */
#ifndef PZ_SAMPLER_SECTIONS_H
#define PZ_SAMPLER_SECTIONS_H

#include "format/samples.h"
#include "support/bytes.h"
#include "support/map.h"

/* The id of what could not be interned. No stack or sample that refers to it is accepted. */
#define PZ_LOST_ID UINT32_MAX

/* The strings and stacks of one generation, and what is waiting to go into its next section. Start
 * from {0}. */
struct pz_encoder {
    uint32_t generation;

    /* Ids go on from one generation to the next, so that a stale one is not taken for another. */
    uint32_t strings_before, stacks_before;
    struct pz_vector strings, text_offsets, text, stacks;
    struct pz_map strings_by_hash, stacks_by_hash, names_by_tid;
    size_t strings_written, stacks_written;

    struct pz_vector threads, spans, samples;
};

/* Returns 0 if the string has not been interned. */
pz_string_id pz_encoder_find_string(const struct pz_encoder *encoder, const void *bytes,
                                    size_t size, bool is_path);

/* Interns a string. One that `is_path` is kept apart from the same text in any other use. */
pz_string_id pz_encoder_string(struct pz_encoder *encoder, const void *bytes,
                               struct pz_string_record record, bool is_path);

/* Returns a string's bytes, of which there are none unless the id is of this generation. */
const char *pz_encoder_text(const struct pz_encoder *encoder, pz_string_id id, size_t *size);

pz_stack_id pz_encoder_stack(struct pz_encoder *encoder, const struct pz_stack_record *frame);

/* Returns NULL unless the id is of this generation. */
const struct pz_stack_record *pz_encoder_frame(const struct pz_encoder *encoder, pz_stack_id id);

void pz_encoder_name_thread(struct pz_encoder *encoder, uint32_t tid, pz_string_id name);

/* Returns false if the sample has an id that is not of this generation, or memory runs out. */
bool pz_encoder_add(struct pz_encoder *encoder, const struct pz_sample_record *sample);

/* Replaces the contents of `section` with all that is waiting. `times` gives the header's times. */
void pz_encoder_finish_section(struct pz_encoder *encoder, struct pz_section_header times,
                               struct pz_bytes *section);

/* Roughly how much memory the strings and stacks take. */
size_t pz_encoder_bytes(const struct pz_encoder *encoder);

/* Frees everything, and leaves the encoder ready for the next generation. */
void pz_encoder_clear(struct pz_encoder *encoder);

/* A section that has been read. Start from {0}, and free `body` in the end. */
struct pz_section {
    struct pz_section_header header;
    struct pz_vector body;
    const struct pz_string_record *strings;
    const char *text;
    const struct pz_stack_record *stacks;
    const struct pz_thread_name_record *threads;
    const struct pz_span_record *spans;
    const struct pz_sample_record *samples;
};

/* Reads the section at `offset`, and moves that past it. Returns false unless it is intact. */
bool pz_section_read(struct pz_section *section, int fd, uint64_t *offset);

/* Stores the checksum of a structure's other words in its last. */
void pz_store_checksum(void *structure, size_t bytes);

/* As pwrite(), but it writes all or returns an errno, and `ulimit -f` raises no signal. */
int pz_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

#endif
