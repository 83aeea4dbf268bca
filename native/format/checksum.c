/* Computes and verifies the checksums of a recording. docs/format.md defines them. */

#include "format/checksum.h"

#include <string.h>

enum { LANES = 4 };

/* One step of a multiplicative hash. The constant is 2^64 divided by the golden ratio. */
static uint64_t mix(uint64_t state, uint64_t value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15u;
    return state ^ state >> 32;
}

/* This is Fletcher's checksum, with its two running sums kept in independent lanes so that they
 * compile to vector additions. Speed matters, as a block is summed while the measured thread
 * waits. */
uint64_t pz_checksum(const void *words, size_t count, uint64_t seed)
{
    const char *bytes = words;
    uint64_t sums[LANES] = {0}, weighted[LANES] = {0}, word;
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            memcpy(&word, bytes + 8 * (at + lane), 8);
            sums[lane] += word;
            weighted[lane] += sums[lane];
        }
    }
    uint64_t state = mix(seed, count + 1);
    for (size_t lane = 0; lane < LANES; lane++)
        state = mix(mix(state, sums[lane]), weighted[lane]);
    for (; at < count; at++) {
        memcpy(&word, bytes + 8 * at, 8);
        state = mix(state, word);
    }
    return state;
}

uint64_t pz_header_checksum(const struct pz_file_header *header)
{
    return pz_checksum(header, offsetof(struct pz_file_header, checksum) / 8, 0);
}

uint64_t pz_final_checksum(const struct pz_file_header *header)
{
    size_t from = offsetof(struct pz_file_header, stop_ns);
    size_t to = offsetof(struct pz_file_header, final_checksum);
    return pz_checksum((const char *)header + from, (to - from) / 8, 0);
}

/* Covers the records that fall in one section, and the identity that `header` claims. */
static uint32_t section_checksum(const struct pz_block_header *header, const uint64_t *block,
                                 size_t section)
{
    size_t from = section ? section * PZ_SECTION_WORDS : PZ_HEADER_WORDS;
    size_t to = (section + 1) * PZ_SECTION_WORDS;
    if (to > header->used)
        to = header->used;
    uint64_t seed = mix(header->serial, (uint64_t)header->home << 32 | header->used);
    seed = mix(mix(seed, header->ordinal), header->kind);
    return (uint32_t)pz_checksum(block + from, to > from ? to - from : 0, seed);
}

void pz_seal(uint64_t *block, size_t used_words, uint64_t ordinal)
{
    struct pz_block_header *header = (struct pz_block_header *)block;
    header->ordinal = ordinal;
    struct pz_block_header sealed = *header;
    sealed.used = (uint32_t)used_words;
    for (size_t section = 0; section < PZ_SECTIONS; section++)
        header->checksums[section] = section_checksum(&sealed, block, section);
    /* A live reader takes a block with `used` set as sealed, so this is stored last. */
    __atomic_store_n(&header->used, sealed.used, __ATOMIC_RELEASE);
}

size_t pz_verified_words(const uint64_t *block)
{
    const struct pz_block_header *header = (const struct pz_block_header *)block;
    if (header->used < PZ_HEADER_WORDS || header->used > PZ_BLOCK_WORDS)
        return 0;
    for (size_t section = 0; section * PZ_SECTION_WORDS < header->used; section++)
        if (header->checksums[section] != section_checksum(header, block, section))
            return section * PZ_SECTION_WORDS;
    return header->used;
}
