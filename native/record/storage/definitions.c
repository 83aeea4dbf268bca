#include "record/storage/definitions.h"

#include <string.h>

#include "format/checksum.h"
#include "record/storage/file.h"
#include "record/storage/space.h"

static struct pz_block_buffer first, current;
static size_t used_words;
static bool unflushed;

void pz_definitions_open(struct pz_block_buffer buffer)
{
    first = current = buffer;
    used_words = PZ_HEADER_WORDS;
}

void pz_definitions_flush(void)
{
    if (unflushed && current.words)
        pz_file_flush(&current);
    unflushed = false;
}

void pz_definitions_release(void)
{
    if (current.words != first.words)
        pz_block_buffer_release(&current);
    current.words = NULL;
}

static bool add_block(void)
{
    struct pz_block_buffer next;
    if (!pz_space_add_block(&next))
        return false;
    pz_definitions_flush();
    pz_definitions_release();
    current = next;
    used_words = PZ_HEADER_WORDS;
    *(struct pz_block_header *)next.words = (struct pz_block_header){
        .magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_DEFINITIONS, .home = next.number};
    return true;
}

bool pz_define(enum pz_kind kind, uint32_t id, const uint32_t fields[4], struct pz_text text)
{
    struct pz_definition_record record = {.text_bytes = text.size};
    size_t payload_words = pz_words_for(sizeof record + text.size), words = payload_words + 2;
    if (!current.words || (used_words + words > PZ_BLOCK_WORDS && !add_block()))
        return false;

    uint64_t *at = current.words + used_words, head = pz_long(kind, words, id);
    if (fields)
        memcpy(record.fields, fields, sizeof record.fields);
    memcpy(at + 1, &record, sizeof record);
    memcpy((char *)(at + 1) + sizeof record, text.bytes, text.size);
    at[words - 1] = pz_checksum(at + 1, payload_words, head);
    pz_release(at, head);
    pz_file_count_definition();
    pz_space_define(at);
    used_words += words;
    unflushed = true;
    return true;
}
