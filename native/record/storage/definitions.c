/* Appends definitions to the newest of their blocks, and adds a block when that is full. */
#include "record/storage/definitions.h"

#include <string.h>

#include "format/checksum.h"
#include "record/storage/file.h"
#include "record/storage/space.h"
#include "support/vector.h"

/* Guarded by the lock. */
static struct {
    struct pz_block_buffer first;   /* block 0, which belongs to file.c */
    struct pz_block_buffer current; /* It has no words while no file is open. */
    size_t used_words;              /* of the current block */
    struct pz_vector full;          /* the numbers of the blocks before it, in 32 bits */
    bool needs_flush;
} definitions;

void pz_definitions_open(struct pz_block_buffer first_block)
{
    definitions.first = first_block;
    definitions.current = first_block;
    definitions.used_words = PZ_HEADER_WORDS;
    definitions.full.count = 0;
}

void pz_definitions_flush(void)
{
    if (definitions.needs_flush && definitions.current.words)
        pz_file_flush(&definitions.current);
    definitions.needs_flush = false;
}

bool pz_definitions_read(uint64_t *words, uint64_t place)
{
    if (place < definitions.full.count)
        return pz_file_read(words, pz_vector_at(&definitions.full, uint32_t, place));
    if (place > definitions.full.count || !definitions.current.words)
        return false;
    memcpy(words, definitions.current.words, PZ_BLOCK_BYTES);
    return true;
}

void pz_definitions_release(void)
{
    if (definitions.current.words != definitions.first.words)
        pz_block_buffer_release(&definitions.current);
    definitions.current.words = NULL;
}

static bool add_block(void)
{
    struct pz_block_buffer next;
    uint32_t *number = pz_vector_push(&definitions.full, uint32_t);
    if (!number)
        return false;
    *number = definitions.current.number;
    if (!pz_space_add_block(&next)) {
        definitions.full.count--;
        return false;
    }
    pz_definitions_flush();
    pz_definitions_release();
    definitions.current = next;
    definitions.used_words = PZ_HEADER_WORDS;
    *(struct pz_block_header *)next.words = (struct pz_block_header){
        .magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_DEFINITIONS, .home = next.number};
    return true;
}

/* A record is its first word, its payload and a checksum. */
static size_t record_words(struct pz_text text)
{
    return 1 + pz_words_for(sizeof(struct pz_definition_record) + text.size) + 1;
}

void pz_put_definition(uint64_t *at, enum pz_kind kind, uint32_t id, const uint32_t fields[4],
                       struct pz_text text)
{
    struct pz_definition_record record = {.text_bytes = text.size};
    size_t words = record_words(text);
    uint64_t first_word = pz_long(kind, words, id);
    if (fields)
        memcpy(record.fields, fields, sizeof record.fields);
    memcpy(at + 1, &record, sizeof record);
    memcpy((char *)(at + 1) + sizeof record, text.bytes, text.size);
    at[words - 1] = pz_checksum(at + 1, words - 2, first_word);
    pz_release(at, first_word);
}

bool pz_define(enum pz_kind kind, uint32_t id, const uint32_t fields[4], struct pz_text text)
{
    size_t words = record_words(text);
    if (!definitions.current.words)
        return false;
    if (definitions.used_words + words > PZ_BLOCK_WORDS && !add_block())
        return false;

    uint64_t *at = definitions.current.words + definitions.used_words;
    pz_put_definition(at, kind, id, fields, text);
    pz_file_count_definition();
    pz_space_define(at);
    definitions.used_words += words;
    definitions.needs_flush = true;
    return true;
}
