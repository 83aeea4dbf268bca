/* Adds to a set of call ids, and frees it. */

#include "replay/ids.h"

#include <stdlib.h>

bool pz_ids_add(struct pz_ids *ids, uint64_t id)
{
    uint64_t serial = id / PZ_BLOCK_WORDS;
    size_t word = id % PZ_BLOCK_WORDS;
    uint8_t *bits = pz_map_get(&ids->bits_by_serial, serial);
    if (!bits) {
        bits = calloc(PZ_BLOCK_WORDS / 8, 1);
        if (!bits || !pz_map_put(&ids->bits_by_serial, serial, bits)) {
            free(bits);
            return false;
        }
    }
    bits[word / 8] |= (uint8_t)(1 << (word % 8));
    return true;
}

void pz_ids_free(struct pz_ids *ids)
{
    for (size_t at = 0; at < ids->bits_by_serial.capacity; at++)
        free(ids->bits_by_serial.entries[at].value);
    pz_map_free(&ids->bits_by_serial);
}
