/* The checksums that tell a damaged recording from a true one. */
#ifndef PZ_CHECKSUM_H
#define PZ_CHECKSUM_H

#include "format/format.h"

uint64_t pz_checksum(const void *words, size_t count, uint64_t seed);

uint64_t pz_header_checksum(const struct pz_file_header *header);
uint64_t pz_final_checksum(const struct pz_file_header *header);

/* Covers the records that fall in one section of `block`, and the identity that `header` claims. */
uint32_t pz_section_checksum(const struct pz_block_header *header, const uint64_t *block,
                             size_t section);

#endif
