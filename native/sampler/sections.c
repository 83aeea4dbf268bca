/* Interns strings and stacks, and lays out sections as docs/format.md describes them. */
#include "sampler/sections.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "format/checksum.h"

/* The maps hold small numbers in place of pointers. */
static void *as_value(uint32_t number) { return (void *)(uintptr_t)number; }

static uint32_t number_at(const struct pz_map *map, uint64_t key)
{
    return (uint32_t)(uintptr_t)pz_map_get(map, key);
}

/* ---- Strings ---- */

/* This is FNV-1a. The lowest bit says whether the string is a path. */
static uint64_t hash_text(const unsigned char *bytes, size_t size, bool is_path)
{
    uint64_t hash = 0xcbf29ce484222325u;
    for (size_t at = 0; at < size; at++)
        hash = (hash ^ bytes[at]) * 0x100000001b3u;
    return hash << 1 | is_path;
}

static const char *text_at(const struct pz_encoder *encoder, size_t index)
{
    return (char *)encoder->text.items + pz_vector_at(&encoder->text_offsets, size_t, index);
}

/* Returns the string's id, or else 0 and a free key for it. Strings whose hashes collide take the
 * next keys of their kind. */
static pz_string_id find_string(const struct pz_encoder *encoder, const void *bytes, size_t size,
                                bool is_path, uint64_t *key)
{
    for (*key = hash_text(bytes, size, is_path);; *key += 2) {
        pz_string_id id = number_at(&encoder->strings_by_hash, *key);
        if (!id)
            return 0;
        size_t index = id - encoder->strings_before - 1;
        if (pz_vector_at(&encoder->strings, struct pz_string_record, index).bytes == size &&
            !memcmp(text_at(encoder, index), bytes, size))
            return id;
    }
}

pz_string_id pz_encoder_find_string(const struct pz_encoder *encoder, const void *bytes,
                                    size_t size, bool is_path)
{
    uint64_t key;
    return find_string(encoder, bytes, size, is_path, &key);
}

pz_string_id pz_encoder_string(struct pz_encoder *encoder, const void *bytes,
                               struct pz_string_record record, bool is_path)
{
    if (!record.bytes)
        return 0;
    uint64_t key;
    pz_string_id id = find_string(encoder, bytes, record.bytes, is_path, &key);
    if (id)
        return id;

    size_t count = encoder->strings.count, text_bytes = encoder->text.count;
    id = encoder->strings_before + (uint32_t)count + 1;
    struct pz_string_record *place = pz_vector_push(&encoder->strings, struct pz_string_record);
    size_t *offset = pz_vector_push(&encoder->text_offsets, size_t);
    char *text = pz_vector_extend(&encoder->text, 1, record.bytes);
    if (!place || !offset || !text || !pz_map_put(&encoder->strings_by_hash, key, as_value(id))) {
        encoder->strings.count = encoder->text_offsets.count = count;
        encoder->text.count = text_bytes;
        return PZ_LOST_ID;
    }
    *place = record;
    *offset = text_bytes;
    memcpy(text, bytes, record.bytes);
    return id;
}

static bool is_known(uint32_t id, uint32_t before, size_t count)
{
    return !id || (id > before && id - before <= count);
}

static bool has_string(const struct pz_encoder *encoder, pz_string_id id)
{
    return is_known(id, encoder->strings_before, encoder->strings.count);
}

const char *pz_encoder_text(const struct pz_encoder *encoder, pz_string_id id, size_t *size)
{
    *size = 0;
    if (!id || !has_string(encoder, id))
        return "";
    size_t index = id - encoder->strings_before - 1;
    *size = pz_vector_at(&encoder->strings, struct pz_string_record, index).bytes;
    return text_at(encoder, index);
}

/* ---- Stacks, threads and samples ---- */

static bool has_stack(const struct pz_encoder *encoder, pz_stack_id id)
{
    return is_known(id, encoder->stacks_before, encoder->stacks.count);
}

const struct pz_stack_record *pz_encoder_frame(const struct pz_encoder *encoder, pz_stack_id id)
{
    if (!id || !has_stack(encoder, id))
        return NULL;
    size_t index = id - encoder->stacks_before - 1;
    return &pz_vector_at(&encoder->stacks, struct pz_stack_record, index);
}

pz_stack_id pz_encoder_stack(struct pz_encoder *encoder, const struct pz_stack_record *frame)
{
    if (!has_stack(encoder, frame->caller) || !has_string(encoder, frame->function) ||
        !has_string(encoder, frame->file))
        return PZ_LOST_ID;
    uint64_t key = pz_checksum(frame, sizeof *frame / 8, 0);
    for (pz_stack_id id; (id = number_at(&encoder->stacks_by_hash, key)); key++)
        if (!memcmp(pz_encoder_frame(encoder, id), frame, sizeof *frame))
            return id;

    struct pz_stack_record copy = *frame; /* It may be in the vector that is about to move. */
    struct pz_stack_record *place = pz_vector_push(&encoder->stacks, struct pz_stack_record);
    if (!place)
        return PZ_LOST_ID;
    *place = copy;
    pz_stack_id id = encoder->stacks_before + (uint32_t)encoder->stacks.count;
    return pz_map_put(&encoder->stacks_by_hash, key, as_value(id)) ? id : PZ_LOST_ID;
}

void pz_encoder_name_thread(struct pz_encoder *encoder, uint32_t tid, pz_string_id name)
{
    if (!name || !has_string(encoder, name) || number_at(&encoder->names_by_tid, tid) == name)
        return;
    struct pz_thread_name_record *place =
        pz_vector_push(&encoder->threads, struct pz_thread_name_record);
    if (!place)
        return;
    *place = (struct pz_thread_name_record){tid, name};
    pz_map_put(&encoder->names_by_tid, tid, as_value(name));
}

bool pz_encoder_add(struct pz_encoder *encoder, const struct pz_sample_record *sample)
{
    if (!has_stack(encoder, sample->stack) || !has_stack(encoder, sample->holder_stack) ||
        !has_string(encoder, sample->on))
        return false;
    struct pz_sample_record *place = pz_vector_push(&encoder->samples, struct pz_sample_record);
    if (!place)
        return false;
    *place = *sample;
    return true;
}

size_t pz_encoder_bytes(const struct pz_encoder *encoder)
{
    size_t map_entries = encoder->strings_by_hash.capacity + encoder->stacks_by_hash.capacity +
                         encoder->names_by_tid.capacity;
    return encoder->text.count + map_entries * sizeof(struct pz_map_entry) +
           encoder->strings.count * (sizeof(struct pz_string_record) + sizeof(size_t)) +
           encoder->stacks.count * sizeof(struct pz_stack_record);
}

/* Ids begin again long before they could reach PZ_LOST_ID. */
static uint32_t ids_used(uint32_t before, size_t count)
{
    return before + count > INT32_MAX ? 0 : before + (uint32_t)count;
}

void pz_encoder_clear(struct pz_encoder *encoder)
{
    struct pz_encoder next = {
        .generation = encoder->generation + 1,
        .strings_before = ids_used(encoder->strings_before, encoder->strings.count),
        .stacks_before = ids_used(encoder->stacks_before, encoder->stacks.count),
    };
    pz_vector_free(&encoder->strings);
    pz_vector_free(&encoder->text_offsets);
    pz_vector_free(&encoder->text);
    pz_vector_free(&encoder->stacks);
    pz_vector_free(&encoder->threads);
    pz_vector_free(&encoder->spans);
    pz_vector_free(&encoder->samples);
    pz_map_free(&encoder->strings_by_hash);
    pz_map_free(&encoder->stacks_by_hash);
    pz_map_free(&encoder->names_by_tid);
    *encoder = next;
}

/* ---- Sections ---- */

void pz_store_checksum(void *structure, size_t bytes)
{
    uint64_t checksum = pz_checksum(structure, bytes / 8 - 1, 0);
    memcpy((char *)structure + bytes - 8, &checksum, 8);
}

/* Appends a vector's items from `first` on, and returns how many those are. */
static uint32_t add_items(struct pz_bytes *section, const struct pz_vector *vector,
                          size_t item_bytes, size_t first)
{
    size_t count = vector->count - first;
    if (count)
        pz_add_bytes(section, (char *)vector->items + first * item_bytes, count * item_bytes);
    return (uint32_t)count;
}

/* Appends the bytes of the new strings, padded to whole words, and returns how many words. */
static uint32_t add_text(struct pz_bytes *section, const struct pz_encoder *encoder)
{
    if (encoder->strings_written == encoder->strings.count)
        return 0;
    size_t first = pz_vector_at(&encoder->text_offsets, size_t, encoder->strings_written);
    size_t bytes = add_items(section, &encoder->text, 1, first);
    size_t words = pz_words_for(bytes);
    pz_add_bytes(section, &(uint64_t){0}, 8 * words - bytes);
    return (uint32_t)words;
}

void pz_encoder_finish_section(struct pz_encoder *encoder, struct pz_section_header times,
                               struct pz_bytes *section)
{
    struct pz_section_header header = {
        .magic = PZ_SECTION_MAGIC,
        .generation = encoder->generation,
        .from_ns = times.from_ns,
        .to_ns = times.to_ns,
        .complete_ns = times.complete_ns,
        .first_string = encoder->strings_before + (uint32_t)encoder->strings_written + 1,
        .first_stack = encoder->stacks_before + (uint32_t)encoder->stacks_written + 1,
    };
    section->held.count = 0;
    section->failed = false;
    pz_add_bytes(section, &header, sizeof header);
    header.strings = add_items(section, &encoder->strings, sizeof(struct pz_string_record),
                               encoder->strings_written);
    header.text_words = add_text(section, encoder);
    header.stacks = add_items(section, &encoder->stacks, sizeof(struct pz_stack_record),
                              encoder->stacks_written);
    header.threads = add_items(section, &encoder->threads, sizeof(struct pz_thread_name_record), 0);
    header.spans = add_items(section, &encoder->spans, sizeof(struct pz_span_record), 0);
    header.samples = add_items(section, &encoder->samples, sizeof(struct pz_sample_record), 0);

    encoder->strings_written = encoder->strings.count;
    encoder->stacks_written = encoder->stacks.count;
    encoder->threads.count = encoder->spans.count = encoder->samples.count = 0;
    if (section->failed)
        return;
    char *bytes = section->held.items;
    size_t body_words = (section->held.count - sizeof header) / 8;
    header.body_checksum = pz_checksum(bytes + sizeof header, body_words, 0);
    pz_store_checksum(&header, sizeof header);
    memcpy(bytes, &header, sizeof header);
}

bool pz_section_read(struct pz_section *section, int fd, uint64_t *offset)
{
    struct pz_section_header *header = &section->header;
    if (pread(fd, header, sizeof *header, (off_t)*offset) != sizeof *header ||
        header->checksum != pz_checksum(header, sizeof *header / 8 - 1, 0))
        return false;
    size_t text_at = header->strings * sizeof *section->strings;
    size_t stacks_at = text_at + header->text_words * sizeof(uint64_t);
    size_t threads_at = stacks_at + header->stacks * sizeof *section->stacks;
    size_t spans_at = threads_at + header->threads * sizeof *section->threads;
    size_t samples_at = spans_at + header->spans * sizeof *section->spans;
    size_t bytes = samples_at + header->samples * sizeof *section->samples;

    section->body.count = 0;
    char *body = pz_vector_extend(&section->body, 1, bytes);
    if (!body || pread(fd, body, bytes, (off_t)(*offset + sizeof *header)) != (ssize_t)bytes ||
        header->body_checksum != pz_checksum(body, bytes / 8, 0))
        return false;
    section->strings = (const void *)body;
    section->text = body + text_at;
    section->stacks = (const void *)(body + stacks_at);
    section->threads = (const void *)(body + threads_at);
    section->spans = (const void *)(body + spans_at);
    section->samples = (const void *)(body + samples_at);
    *offset += sizeof *header + bytes;

    size_t text_bytes = 0;
    for (size_t at = 0; at < header->strings; at++)
        text_bytes += section->strings[at].bytes;
    return text_bytes <= stacks_at - text_at;
}

int pz_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && offset + size > limit.rlim_cur)
        return EFBIG;
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written > 0)
            done += (size_t)written;
        else if (written == 0)
            return ENOSPC;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}
