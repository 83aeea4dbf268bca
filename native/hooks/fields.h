/* The keys and values of a region's line, as JSON text. Start from {0}. */
#ifndef PZ_FIELDS_H
#define PZ_FIELDS_H

#include "record/private.h"
#include "support/bytes.h"

struct pz_field {
    char *key; /* as it stands between the quotation marks */
    char *json;
};

struct pz_fields {
    struct pz_vector list; /* in the order of their keys */
};

/* Each replaces a field of that key. Without memory, the field is left out. */
void pz_fields_put(struct pz_fields *fields, const char *escaped_key, const char *json);
void pz_fields_put_json(struct pz_fields *fields, const char *key, const char *json);
void pz_fields_put_value(struct pz_fields *fields, const char *key, const struct pz_value *value);

/* Returns the field's JSON text, or NULL if there is no such field. */
const char *pz_fields_get(const struct pz_fields *fields, const char *escaped_key);

static inline const struct pz_field *pz_field_at(const struct pz_fields *fields, size_t at)
{
    return &pz_vector_at(&fields->list, struct pz_field, at);
}

/* Appends the object and a newline. `pretty` indents by two. */
void pz_fields_write(const struct pz_fields *fields, bool pretty, struct pz_bytes *out);

void pz_fields_free(struct pz_fields *fields);

/* Ends the bytes with a NUL, and returns them; or "null" if memory ran out. */
const char *pz_as_string(struct pz_bytes *bytes);

#endif
