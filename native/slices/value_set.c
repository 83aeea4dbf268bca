/* Finds values by their hashes, with linear probing. */

#include "slices/value_set.h"

#include "replay/words.h"

enum { FEWEST_SLOTS = 64 };

struct member {
    uint32_t hash, type;
    uint64_t bits;
    size_t first_word; /* of its text */
};

/* A step of multiplicative hashing. The constant is 2^64 divided by the golden ratio. */
static uint64_t stir(uint64_t state, uint64_t word)
{
    state ^= word;
    return (state ^ state >> 32) * 0x9e3779b97f4a7c15u;
}

static size_t words_of(struct pz_own_value value)
{
    return value.type == PZ_TEXT ? pz_words_for(value.bits) : 0;
}

static uint32_t hash_of(struct pz_own_value value)
{
    uint64_t state = stir(0, value.bits);
    for (size_t at = 0; at < words_of(value); at++)
        state = stir(state, ((const uint64_t *)value.text)[at]);
    return (uint32_t)(stir(state, value.type) >> 32);
}

struct pz_own_value pz_value_set_at(const struct pz_value_set *set, size_t index)
{
    const struct member *member = &pz_vector_at(&set->members, struct member, index);
    const uint64_t *words = set->words.items;
    return (struct pz_own_value){member->type, member->bits,
                                 words ? words + member->first_word : NULL};
}

static bool is_at(const struct pz_value_set *set, size_t index, struct pz_own_value value)
{
    struct pz_own_value known = pz_value_set_at(set, index);
    if (known.type != value.type || known.bits != value.bits)
        return false;
    return !words_of(value) || !memcmp(known.text, value.text, value.bits);
}

/* The slot that has the value, or else the free one that would. */
static uint32_t *slot_for(const struct pz_value_set *set, struct pz_own_value value, uint32_t hash)
{
    size_t at = hash & (set->slot_count - 1);
    for (; set->slots[at]; at = (at + 1) & (set->slot_count - 1)) {
        size_t index = set->slots[at] - 1;
        if (pz_vector_at(&set->members, struct member, index).hash == hash &&
            is_at(set, index, value))
            break;
    }
    return &set->slots[at];
}

size_t pz_value_set_find(const struct pz_value_set *set, struct pz_own_value value)
{
    uint32_t slot = set->members.count ? *slot_for(set, value, hash_of(value)) : 0;
    return slot ? slot - 1 : PZ_NOT_IN_SET;
}

static bool grow(struct pz_value_set *set)
{
    size_t count = pz_max(2 * set->slot_count, FEWEST_SLOTS);
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    free(set->slots);
    set->slots = slots;
    set->slot_count = count;
    for (uint32_t index = 0; index < set->members.count; index++) {
        uint32_t hash = pz_vector_at(&set->members, struct member, index).hash;
        *slot_for(set, pz_value_set_at(set, index), hash) = index + 1;
    }
    return true;
}

size_t pz_value_set_add(struct pz_value_set *set, struct pz_own_value value)
{
    /* With few slots in use, a search seldom goes past the first. */
    if (4 * set->members.count >= set->slot_count && !grow(set))
        return PZ_NOT_IN_SET;
    uint32_t hash = hash_of(value);
    uint32_t *slot = slot_for(set, value, hash);
    if (*slot)
        return *slot - 1;
    struct member added = {hash, value.type, value.bits, set->words.count};
    if (!pz_words_add(&set->words, value.text, words_of(value)))
        return PZ_NOT_IN_SET;
    struct member *member = pz_vector_push(&set->members, struct member);
    if (!member)
        return PZ_NOT_IN_SET;
    *member = added;
    *slot = (uint32_t)set->members.count;
    return *slot - 1;
}

void pz_value_set_clear(struct pz_value_set *set)
{
    set->members.count = set->words.count = 0;
    if (set->slots)
        memset(set->slots, 0, set->slot_count * sizeof *set->slots);
}

void pz_value_set_free(struct pz_value_set *set)
{
    pz_vector_free(&set->members);
    pz_vector_free(&set->words);
    free(set->slots);
    *set = (struct pz_value_set){0};
}
