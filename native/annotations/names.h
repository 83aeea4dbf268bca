/* The names that a program gives its ranges and domains. Each text is kept once, for good, so that
 * its address can be the program's handle. */
#ifndef PZ_ANNOTATIONS_NAMES_H
#define PZ_ANNOTATIONS_NAMES_H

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

/* These find a name without a lock, or add it. An empty or null text is "(unnamed)", and past the
 * limit every new one is "(other zones)". */
struct pz_name *pz_name_of(struct pz_text text);
struct pz_name *pz_name_of_string(const char *text);

/* The same for a domain or a category. There is room for more of these when ranges have none. */
struct pz_name *pz_name_of_group(const char *text);

/* Returns NULL if no name has that number. */
struct pz_name *pz_name_by_number(uint32_t number);

#endif
