/* Packs a call map's pages away, and brings them back. A packed page has two varints for each
 * number that is not 0: its distance from the one before, and the number. */

#include "slices/call_map.h"

enum { MAX_VARINT_BYTES = 10, MAX_PACKED_BYTES = PZ_BLOCK_WORDS * (2 + MAX_VARINT_BYTES) };

static uint8_t *put_varint(uint8_t *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (uint8_t)(number | 0x80);
    *to++ = (uint8_t)number;
    return to;
}

static uint64_t take_varint(const uint8_t **from)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*from)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

static bool save(struct pz_call_map *map, struct pz_page *page)
{
    if (!map->packed)
        map->packed = malloc(MAX_PACKED_BYTES);
    if (!map->packed)
        return false;
    uint8_t *end = map->packed;
    size_t previous = 0;
    for (size_t at = 0; at < PZ_BLOCK_WORDS; at++) {
        if (page->numbers[at]) {
            end = put_varint(put_varint(end, at - previous), page->numbers[at]);
            previous = at;
        }
    }
    page->packed_bytes = (uint32_t)(end - map->packed);
    page->is_dirty = false;
    if (!page->packed_bytes)
        return true;
    if (page->packed_bytes > page->room) {
        /* Doubling keeps down the waste of a page that grows again and again. */
        page->room = pz_max(page->packed_bytes, 2 * page->room);
        if (!pz_spill_reserve(map->spill, page->room, &page->offset))
            return false;
    }
    return pz_spill_write(map->spill, page->offset, map->packed, page->packed_bytes);
}

static bool unpack(struct pz_call_map *map, struct pz_page *page)
{
    memset(page->numbers, 0, PZ_BLOCK_WORDS * sizeof *page->numbers);
    if (!page->packed_bytes)
        return true;
    if (!pz_spill_read(map->spill, page->offset, map->packed, page->packed_bytes))
        return false;
    const uint8_t *from = map->packed, *end = from + page->packed_bytes;
    for (size_t at = 0; from < end;) {
        at += take_varint(&from);
        page->numbers[at] = take_varint(&from);
    }
    return true;
}

/* The page takes the place of the one that has been resident for longest. */
static bool load(struct pz_call_map *map, struct pz_page *page)
{
    struct pz_page **place = &map->resident[map->loads++ % PZ_RESIDENT_PAGES];
    struct pz_page *oldest = *place;
    if (oldest) {
        if (oldest->is_dirty && !save(map, oldest))
            return false;
        page->numbers = oldest->numbers;
        oldest->numbers = NULL;
    } else {
        page->numbers = malloc(PZ_BLOCK_WORDS * sizeof *page->numbers);
        if (!page->numbers)
            return false;
    }
    *place = page;
    return unpack(map, page);
}

/* Returns NULL if memory runs out. */
static struct pz_page *add_page(struct pz_call_map *map, uint64_t serial)
{
    map->page_pool.item_bytes = sizeof(struct pz_page);
    struct pz_page *page = pz_pool_take(&map->page_pool);
    if (!page || !pz_map_put(&map->pages, serial, page))
        return NULL;
    *page = (struct pz_page){.serial = serial};
    return page;
}

bool pz_call_map_turn_to(struct pz_call_map *map, uint64_t serial, bool may_add)
{
    struct pz_page *page = pz_map_get(&map->pages, serial);
    if (map->has_failed || (!page && !may_add))
        return false;
    if (!page)
        page = add_page(map, serial);
    map->has_failed = !page || (!page->numbers && !load(map, page));
    map->latest = map->has_failed ? NULL : page;
    return !map->has_failed;
}

void pz_call_map_free(struct pz_call_map *map)
{
    for (size_t at = 0; at < PZ_RESIDENT_PAGES; at++)
        if (map->resident[at])
            free(map->resident[at]->numbers);
    free(map->packed);
    pz_pool_free(&map->page_pool);
    pz_map_free(&map->pages);
    *map = (struct pz_call_map){.spill = map->spill};
}
