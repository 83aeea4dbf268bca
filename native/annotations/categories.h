/* The names that a program gives to NVTX's categories, which are numbers within a domain. */
#ifndef PZ_ANNOTATIONS_CATEGORIES_H
#define PZ_ANNOTATIONS_CATEGORIES_H

#include "annotations/names.h"

/* The default domain is NULL. */
void pz_name_category(const struct pz_name *domain, uint32_t number, const char *text);

/* Tags the thread's innermost call with the category's name, or else its number. */
void pz_tag_with_category(const struct pz_name *domain, uint32_t number);

#endif
