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
    uint32_t zone; /* 0 until a range has had this name */
    struct pz_text text;
    struct pz_itt_domain itt; /* the name as ITT's handle of a domain or a string */
};

/* Finds a name without a lock, or adds it. Past the limit, every new one is "(other zones)". */
struct pz_name *pz_name_of(struct pz_text text);

/* The same for a text that ends in a NUL. NULL counts as empty. */
struct pz_name *pz_name_of_string(const char *text);

#endif
