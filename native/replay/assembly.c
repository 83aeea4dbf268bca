/* Makes a reader of a file's parts, and takes one apart. See assembly.h. */

#include "replay/assembly.h"

#include "format/checksum.h"

enum pz_read_status pz_reader_assemble(struct pz_reader *reader, const struct pz_parts *parts)
{
    *reader = (struct pz_reader){.fd = -1,
                                 .header = parts->header,
                                 .closed = parts->closed,
                                 .live = parts->live,
                                 .damaged = parts->damaged,
                                 .fetcher = parts->fetcher};
    enum pz_read_status status = pz_reader_check_header(&reader->header);
    if (status != PZ_READ_OK)
        return status;
    reader->progress = reader->closed ? reader->header.final : reader->header.running;
    reader->buffer = malloc(PZ_BLOCK_BYTES);
    if (!reader->buffer || !pz_words_add(&reader->snapshot, parts->snapshot, parts->snapshot_words))
        return PZ_READ_FAILED;

    /* The words may not be aligned, so the catalog gets a copy. */
    struct pz_vector definitions = {0};
    bool ok = pz_words_add(&definitions, parts->definitions, parts->definition_words) &&
              pz_catalog_add_words(&reader->catalog, definitions.items, definitions.count);
    pz_vector_free(&definitions);
    return ok ? PZ_READ_OK : PZ_READ_FAILED;
}

bool pz_reader_add_block(struct pz_reader *reader, struct pz_block_entry entry)
{
    struct pz_block_entry *place = pz_vector_push(&reader->entries, struct pz_block_entry);
    if (place)
        *place = entry;
    return place != NULL;
}

bool pz_reader_save_definitions(const struct pz_reader *reader, struct pz_vector *words)
{
    const struct pz_vector *definitions = &reader->catalog.definitions;
    for (size_t at = 0; at < definitions->count; at++) {
        const struct pz_definition *each = pz_vector_at(definitions, struct pz_definition *, at);
        size_t body_words = pz_words_for(sizeof each->record + each->record.text_bytes);
        uint64_t *body = pz_words_begin(words, each->kind, each->id, (body_words + 1) * 8);
        if (!body)
            return false;
        body[body_words - 1] = 0;
        memcpy(body, &each->record, sizeof each->record);
        memcpy((char *)body + sizeof each->record, each->text, each->record.text_bytes);
        body[body_words] = pz_checksum(body, body_words, body[-1]);
    }
    return true;
}
