/* The checksums that tell a damaged recording from a true one. */
#ifndef PZ_CHECKSUM_H
#define PZ_CHECKSUM_H

#include "format/format.h"

uint64_t pz_checksum(const void *words, size_t count, uint64_t seed);

uint64_t pz_header_checksum(const struct pz_file_header *header);
uint64_t pz_final_checksum(const struct pz_file_header *header);

/* Completes a block's header. */
void pz_seal(uint64_t *block, size_t used_words, uint64_t ordinal);

/* How much of a sealed block, from its start, passes its checksums. */
size_t pz_verified_words(const uint64_t *block);

#endif
