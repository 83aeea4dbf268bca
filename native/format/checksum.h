/* The checksums that tell a damaged recording from an intact one. */
#ifndef PZ_CHECKSUM_H
#define PZ_CHECKSUM_H

#include "format/format.h"

/* The checksum of `count` 64-bit words, which need not be aligned. */
uint64_t pz_checksum(const void *words, size_t count, uint64_t seed);

/* The values that belong in a file header's `checksum` and `final_checksum`. */
uint64_t pz_header_checksum(const struct pz_file_header *header);
uint64_t pz_final_checksum(const struct pz_file_header *header);

/* Completes a block's header with its size, its ordinal and its checksums. */
void pz_seal(uint64_t *block, size_t used_words, uint64_t ordinal);

/* How many words of a sealed block, from its start, pass their checksums. */
size_t pz_verified_words(const uint64_t *block);

#endif
