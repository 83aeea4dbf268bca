/* Finds values by their hashes, with linear probing. */

#include "slices/value_set.h"

#include "replay/words.h"

/* A slot has an index plus one in its low bits. The others are those of the value's hash, which
 * spares a look at most of the members that are not the one sought. */
enum { FEWEST_SLOTS = 256, INDEX_MASK = 0xffff };

/* In place of its text, a member has the index of that text's first word. */
struct member {
    struct pz_own_value value;
    uint32_t hash;
};

/* A step of multiplicative hashing. The constant is 2^64 divided by the golden ratio. */
static uint64_t stir(uint64_t state, uint64_t word)
{
    state ^= word;
    return (state ^ state >> 32) * 0x9e3779b97f4a7c15u;
}

static uint32_t hash_of(struct pz_own_value value)
{
    uint64_t state = stir(0, value.type == PZ_TEXT ? value.size : value.bits);
    for (size_t at = 0; at < pz_words_for(value.size); at++)
        state = stir(state, value.text[at]);
    return (uint32_t)(stir(state, value.type) >> 32);
}

struct pz_own_value pz_value_set_at(const struct pz_value_set *set, size_t index)
{
    struct pz_own_value value = pz_vector_at(&set->members, struct member, index).value;
    if (value.type == PZ_TEXT)
        value.text = value.size ? (const uint64_t *)set->words.items + value.bits : NULL;
    return value;
}

static bool are_equal(struct pz_own_value a, struct pz_own_value b)
{
    if (a.type != b.type || a.size != b.size)
        return false;
    for (size_t at = 0; at < pz_words_for(a.size); at++)
        if (a.text[at] != b.text[at])
            return false;
    return a.type == PZ_TEXT || a.bits == b.bits;
}

static size_t index_in(uint32_t slot) { return slot ? (slot & INDEX_MASK) - 1 : PZ_NOT_IN_SET; }

static uint32_t slot_of(uint32_t hash, size_t index)
{
    return (hash & ~(uint32_t)INDEX_MASK) | (uint32_t)(index + 1);
}

/* The slot that has the value, or else the free one that would. */
PZ_INLINE uint32_t *slot_for(const struct pz_value_set *set, struct pz_own_value value,
                             uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &set->slots[at & (set->slot_count - 1)];
        if (!*slot || ((*slot ^ hash) <= INDEX_MASK &&
                       are_equal(pz_value_set_at(set, index_in(*slot)), value)))
            return slot;
    }
}

size_t pz_value_set_find(const struct pz_value_set *set, struct pz_own_value value)
{
    return set->members.count ? index_in(*slot_for(set, value, hash_of(value))) : PZ_NOT_IN_SET;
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
    for (size_t index = 0; index < set->members.count; index++) {
        uint32_t hash = pz_vector_at(&set->members, struct member, index).hash;
        *slot_for(set, pz_value_set_at(set, index), hash) = slot_of(hash, index);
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
    if (*slot || set->members.count == INDEX_MASK)
        return index_in(*slot);
    if (value.type == PZ_TEXT) {
        size_t first_word = set->words.count;
        if (!pz_words_add(&set->words, value.text, pz_words_for(value.size)))
            return PZ_NOT_IN_SET;
        value.bits = first_word;
    }
    struct member *member = pz_vector_push(&set->members, struct member);
    if (!member)
        return PZ_NOT_IN_SET;
    *member = (struct member){value, hash};
    *slot = slot_of(hash, set->members.count - 1);
    return index_in(*slot);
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
