/* Changes, saves, loads and frees a set of call ids. */

#include "replay/ids.h"

#include <stdlib.h>
#include <string.h>

/* Finds or adds a block's bitmap. Returns NULL if memory runs out. */
static uint8_t *bits_of(struct pz_ids *ids, uint64_t serial)
{
    uint8_t *bits = pz_map_get(&ids->bits_by_serial, serial);
    if (!bits) {
        bits = calloc(PZ_BLOCK_WORDS / 8, 1);
        if (!bits || !pz_map_put(&ids->bits_by_serial, serial, bits)) {
            free(bits);
            return NULL;
        }
    }
    return bits;
}

bool pz_ids_add(struct pz_ids *ids, uint64_t id)
{
    uint8_t *bits = bits_of(ids, id / PZ_BLOCK_WORDS);
    size_t word = id % PZ_BLOCK_WORDS;
    if (bits)
        bits[word / 8] |= (uint8_t)(1 << (word % 8));
    return bits != NULL;
}

void pz_ids_remove(struct pz_ids *ids, uint64_t id)
{
    uint8_t *bits = pz_map_get(&ids->bits_by_serial, id / PZ_BLOCK_WORDS);
    size_t word = id % PZ_BLOCK_WORDS;
    if (bits)
        bits[word / 8] &= (uint8_t)~(1 << (word % 8));
}

static int by_serial(const void *left, const void *right)
{
    const struct pz_ids_of_block *a = left, *b = right;
    return pz_compare_numbers(a->serial, b->serial);
}

size_t pz_ids_save(const struct pz_ids *ids, struct pz_ids_of_block *blocks)
{
    static const uint8_t no_bits[PZ_BLOCK_WORDS / 8];
    size_t count = 0;
    for (size_t at = 0; at < ids->bits_by_serial.capacity; at++) {
        const struct pz_map_entry *entry = &ids->bits_by_serial.entries[at];
        if (!entry->value || !memcmp(entry->value, no_bits, sizeof no_bits))
            continue;
        blocks[count].serial = entry->key;
        memcpy(blocks[count].bits, entry->value, sizeof blocks->bits);
        count++;
    }
    qsort(blocks, count, sizeof *blocks, by_serial);
    return count;
}

bool pz_ids_load(struct pz_ids *ids, const char *blocks, size_t bytes)
{
    struct pz_ids_of_block block;
    for (size_t at = 0; at < bytes / sizeof block; at++) {
        memcpy(&block, blocks + at * sizeof block, sizeof block);
        uint8_t *bits = bits_of(ids, block.serial);
        if (!bits)
            return false;
        memcpy(bits, block.bits, sizeof block.bits);
    }
    return true;
}

void pz_ids_free(struct pz_ids *ids)
{
    for (size_t at = 0; at < ids->bits_by_serial.capacity; at++)
        free(ids->bits_by_serial.entries[at].value);
    pz_map_free(&ids->bits_by_serial);
}
