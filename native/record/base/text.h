/* Helpers for the names and other texts that a program gives the recorder. */
#ifndef PZ_RECORD_TEXT_H
#define PZ_RECORD_TEXT_H

#include "record/private.h"

struct pz_text pz_text_of(const char *string);

/* Returns the longest start of `text` that fits in `limit` bytes and splits no UTF-8 character. */
struct pz_text pz_text_cut(struct pz_text text, size_t limit);

#endif
