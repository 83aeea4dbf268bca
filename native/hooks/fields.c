/* Keeps the fields of a region's line sorted by key, and writes them as one JSON object. */
#include "hooks/fields.h"

const char *pz_as_string(struct pz_bytes *bytes)
{
    pz_add_bytes(bytes, "", 1);
    return bytes->failed ? "null" : bytes->held.items;
}

/* The index at which that key is, or would be inserted. */
static size_t place_of(const struct pz_fields *fields, const char *key)
{
    size_t at = 0;
    while (at < fields->list.count && strcmp(pz_field_at(fields, at)->key, key) < 0)
        at++;
    return at;
}

const char *pz_fields_get(const struct pz_fields *fields, const char *key)
{
    size_t at = place_of(fields, key);
    bool found = at < fields->list.count && !strcmp(pz_field_at(fields, at)->key, key);
    return found ? pz_field_at(fields, at)->json : NULL;
}

void pz_fields_put(struct pz_fields *fields, const char *key, const char *json)
{
    size_t at = place_of(fields, key);
    bool is_new = !pz_fields_get(fields, key);
    /* One allocation holds the key and then the value. */
    char *both = malloc(strlen(key) + strlen(json) + 2);
    if (!both || (is_new && !pz_vector_push(&fields->list, struct pz_field))) {
        free(both);
        return;
    }
    struct pz_field *field = &pz_vector_at(&fields->list, struct pz_field, at);
    if (is_new)
        memmove(field + 1, field, (fields->list.count - 1 - at) * sizeof *field);
    else
        free(field->key);
    field->key = both;
    field->json = stpcpy(both, key) + 1;
    strcpy(field->json, json);
}

void pz_fields_put_json(struct pz_fields *fields, const char *key, const char *json)
{
    struct pz_bytes escaped = {0};
    pz_add_json(&escaped, key, strlen(key));
    pz_fields_put(fields, pz_as_string(&escaped), json);
    pz_vector_free(&escaped.held);
}

void pz_fields_put_value(struct pz_fields *fields, const char *key, const struct pz_value *value)
{
    struct pz_bytes json = {0};
    pz_add_json_value(&json, value->type, value->bits, value->text);
    pz_fields_put_json(fields, key, pz_as_string(&json));
    pz_vector_free(&json.held);
}

static void add_line_break(struct pz_bytes *out, int level)
{
    pz_add_literal(out, "\n");
    while (level--)
        pz_add_literal(out, "  ");
}

/* Adds a value with each item of an array on its own line. The value has no objects in it, and no
 * empty arrays. */
static void add_indented(struct pz_bytes *out, const char *json)
{
    bool in_string = false;
    int level = 1;
    for (; *json; json++) {
        if (!in_string && *json == ']') {
            level--;
            add_line_break(out, level);
        }
        pz_add_bytes(out, json, 1);
        if (*json == '\\') {
            json++;
            pz_add_bytes(out, json, 1);
        } else if (*json == '"') {
            in_string = !in_string;
        } else if (!in_string && *json == '[') {
            level++;
            add_line_break(out, level);
        } else if (!in_string && *json == ',') {
            add_line_break(out, level);
        }
    }
}

void pz_fields_write(const struct pz_fields *fields, bool pretty, struct pz_bytes *out)
{
    for (size_t at = 0; at < fields->list.count; at++) {
        const struct pz_field *field = pz_field_at(fields, at);
        pz_add_bytes(out, at ? "," : "{", 1);
        if (pretty)
            add_line_break(out, 1);
        pz_add_literal(out, "\"");
        pz_add_bytes(out, field->key, strlen(field->key));
        pz_add_literal(out, "\":");
        if (pretty) {
            pz_add_literal(out, " ");
            add_indented(out, field->json);
        } else {
            pz_add_bytes(out, field->json, strlen(field->json));
        }
    }
    if (pretty)
        add_line_break(out, 0);
    pz_add_literal(out, "}\n");
}

void pz_fields_free(struct pz_fields *fields)
{
    for (size_t at = 0; at < fields->list.count; at++)
        free(pz_field_at(fields, at)->key);
    pz_vector_free(&fields->list);
}
