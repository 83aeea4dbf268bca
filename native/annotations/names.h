/* The names that a program gives its ranges and domains. Each text is kept once, for good, so that
 * its address can be the program's handle. */
#ifndef PZ_ANNOTATIONS_NAMES_H
#define PZ_ANNOTATIONS_NAMES_H

#include <string.h>

#include "record/private.h"

/* ITT's headers publish these two structs, and a program reads a domain's `is_enabled` itself. */
struct pz_itt_string {
    const char *text;
    void *wide_text;
    int reserved;
    struct pz_name *name; /* ITT leaves this field to the tool. */
    struct pz_itt_string *next;
};

struct pz_itt_domain {
    volatile int is_enabled;
    struct pz_itt_string string;
};

struct pz_name {
    uint64_t hash;
    struct pz_text text;
    uint32_t zone;            /* 0 until a range of this name has been recorded */
    uint32_t number;          /* 0 for "(other zones)" */
    uint64_t frame;           /* as a domain of ITT's, the id of its latest frame */
    struct pz_itt_domain itt; /* the name as ITT's handle of a domain or a string */
};

PZ_INLINE uint64_t pz_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

/* Every plain range is hashed, so this takes a word at a time. The last may overlap the others. */
PZ_INLINE uint64_t pz_hash_of_name(struct pz_text text)
{
    uint64_t hash = text.size, word = 0;
    if (text.size < sizeof word) {
        for (size_t at = 0; at < text.size; at++)
            word = word << 8 | (unsigned char)text.bytes[at];
        return pz_mix(pz_mix(hash, word), 0);
    }
    for (size_t at = 0; at + sizeof word < text.size; at += sizeof word) {
        memcpy(&word, text.bytes + at, sizeof word);
        hash = pz_mix(hash, word);
    }
    memcpy(&word, text.bytes + text.size - sizeof word, sizeof word);
    return pz_mix(pz_mix(hash, word), 0);
}

/* These find a name without a lock, or add it. An empty or null text is "(unnamed)", and past the
 * limit every new one is "(other zones)". */
struct pz_name *pz_name_of(struct pz_text text);
struct pz_name *pz_name_of_string(const char *text);

/* The same for a domain or a category. There is room for more of these when ranges have none. */
struct pz_name *pz_name_of_group(const char *text);

/* Returns NULL if no name has that number. */
struct pz_name *pz_name_by_number(uint32_t number);

#endif
