/* What the functions of perfzone.h and the compatible hooks share. */
#ifndef PZ_API_H
#define PZ_API_H

#include <perfzone.h>

#include "record/private.h"

/* Prints a message unless it has been given before. It takes the lock. */
void pz_complain(const char *format, ...) PZ_PRINTF(1);

/* Prints why each event of the plan that cannot be counted cannot be. */
struct pz_plan;
void pz_complain_of_problems(const struct pz_plan *plan);

/* Returns false, and complains in the name of the function, if the text is null or empty. */
bool pz_is_given(const char *text, const char *function, const char *what);

/* The same for a key and its value, which is missing if it was made from a null text. */
bool pz_is_pair_given(const char *key, struct pz_value value, const char *function);

/* These two fill in the value's `key` field themselves. */
void pz_tag_value(const char *key, enum pz_kind kind, struct pz_value value);
void pz_set_attr_value(const char *key, struct pz_value value);

struct pz_value pz_whole_value(enum pz_value_type type, uint64_t bits);
struct pz_value pz_float_value(double number);
struct pz_value pz_text_value(const char *text); /* of type PZ_NONE for NULL */

/* As pz_begin, for a zone with these pz_zone_flags. */
pz_call pz_begin_flagged(const char *name, uint32_t flags);

/* Starts a recording with the environment's options but for these, either of which may be NULL. */
bool pz_start_with(const char *output, const char *events, struct pz_error *error);

#endif
