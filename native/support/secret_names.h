/* Judges whether a piece of a command line is a secret, by its name or by its looks. */
#ifndef PZ_SUPPORT_SECRET_NAMES_H
#define PZ_SUPPORT_SECRET_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* A piece of a text, from `start` up to but not including `end`. */
struct pz_span {
    const char *start, *end;
};

static inline size_t pz_span_size(struct pz_span span) { return (size_t)(span.end - span.start); }

/* Whether the span is one of these words, which have a space between them. Case is ignored. */
bool pz_is_one_of(struct pz_span span, const char *words);

/* What a name says of the value that it is given. */
enum pz_secrecy {
    PZ_NOT_SECRET,
    PZ_SECRET_IF_GENERATED, /* as with --wandb-key, which is named like --image-key */
    PZ_SECRET_IF_LONG,      /* as with --key, which may also be given a column or a file */
    PZ_SECRET,
};

/* Takes the name of an option, a variable, a header or a query's parameter. */
enum pz_secrecy pz_secrecy_of_name(struct pz_span name);

bool pz_is_secret_value(enum pz_secrecy secrecy, struct pz_span value);

/* Whether the word has the form of a well-known service's tokens, and so needs no name. */
bool pz_is_known_token(struct pz_span word);

#endif
