/* Packs a file's blocks, and finds them again by the index. */

#include "format/packed.h"

#include <string.h>

#include "format/checksum.h"

static uint64_t index_checksum(const struct pz_packed_index *index)
{
    return pz_checksum(index, offsetof(struct pz_packed_index, checksum) / 8, 0);
}

size_t pz_pack(uint64_t *words, size_t blocks, struct pz_packed_prefix *prefix)
{
    memcpy(&prefix->header, words, sizeof prefix->header);
    prefix->header.flags |= PZ_FILE_PACKED;
    prefix->header.checksum = pz_header_checksum(&prefix->header);

    prefix->index = (struct pz_packed_index){.blocks = blocks};
    size_t packed_words = 0;
    for (size_t number = 0; number < blocks; number++) {
        const uint64_t *block = words + number * PZ_BLOCK_WORDS;
        size_t kept = PZ_BLOCK_WORDS;
        while (kept && !block[kept - 1])
            kept--;
        memmove(words + packed_words, block, kept * sizeof *words);
        packed_words += kept;
        prefix->index.words[number] = (uint16_t)kept;
    }
    prefix->index.checksum = index_checksum(&prefix->index);
    return packed_words * sizeof *words;
}

bool pz_packed_index_is_valid(const struct pz_packed_index *index)
{
    return index->checksum == index_checksum(index) && index->blocks <= PZ_MAX_PACKED_BLOCKS;
}

uint64_t pz_packed_offset(const struct pz_packed_index *index, uint64_t block)
{
    uint64_t offset = sizeof(struct pz_packed_prefix);
    for (uint64_t before = 0; before < block && before < index->blocks; before++)
        offset += index->words[before] * sizeof(uint64_t);
    return offset;
}
