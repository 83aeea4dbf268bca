/* Checks a file's definitions, and keeps them for look-up. */

#include "replay/catalog.h"

#include "format/checksum.h"
#include "replay/words.h"

/* A definition has these words besides its text: the first word, the fields and the checksum. */
enum { FIXED_WORDS = 2 + sizeof(struct pz_definition_record) / 8 };

static uint64_t key_of(enum pz_kind kind, uint32_t id) { return (uint64_t)id << 8 | kind; }

static bool is_valid(const uint64_t *at, size_t room)
{
    size_t words = pz_words_of(*at);
    const struct pz_definition_record *record = (const void *)(at + 1);
    return words >= FIXED_WORDS && words <= room &&
           record->text_bytes <= (words - FIXED_WORDS) * 8 &&
           at[words - 1] == pz_checksum(record, words - 2, *at);
}

static void note_event(struct pz_catalog *catalog, uint32_t event, const uint32_t *fields)
{
    uint64_t bit = UINT64_C(1) << event;
    catalog->events = pz_max(catalog->events, event + 1);
    if (fields[PZ_EVENT_FIELD_ROLE] == PZ_ROLE_OFF_CPU)
        catalog->off_cpu_events |= bit;
    if (fields[PZ_EVENT_FIELD_ROLE] == PZ_ROLE_PREEMPTED)
        catalog->preempted_events |= bit;
    if (fields[PZ_EVENT_FIELD_FLAGS] & PZ_EVENT_SAMPLED)
        catalog->sampled_events |= bit;
}

bool pz_catalog_add(struct pz_catalog *catalog, const uint64_t *at)
{
    const struct pz_definition_record *record = (const void *)(at + 1);
    struct pz_definition *definition = malloc(sizeof *definition + record->text_bytes);
    if (!definition || !pz_vector_push_pointer(&catalog->definitions, definition)) {
        free(definition);
        return false;
    }
    definition->kind = pz_kind_of(*at);
    definition->id = pz_id_in(at);
    definition->record = *record;
    memcpy(definition->text, record + 1, record->text_bytes);

    if (definition->kind == PZ_DEFINE_EVENT && definition->id < PZ_MAX_EVENTS)
        note_event(catalog, definition->id, record->fields);
    if (definition->kind == PZ_DEFINE_OMITTED)
        catalog->omits = true;
    if (definition->kind == PZ_DEFINE_ZONE && record->fields[PZ_ZONE_FIELD_FLAGS] & PZ_ZONE_TASK)
        catalog->task_zone = definition->id;
    catalog->hides = catalog->omits || catalog->task_zone;
    return pz_map_put(&catalog->by_id, key_of(definition->kind, definition->id), definition);
}

/* Each definition has its own checksum, so the search can pick up again after a damaged one. */
bool pz_catalog_add_words(struct pz_catalog *catalog, const uint64_t *words, size_t count)
{
    size_t at = 0;
    while (at < count) {
        if (!is_valid(words + at, count - at)) {
            at++;
            continue;
        }
        if (!pz_catalog_add(catalog, words + at))
            return false;
        at += pz_words_of(words[at]);
    }
    return true;
}

const struct pz_definition *pz_catalog_find(const struct pz_catalog *catalog, enum pz_kind kind,
                                            uint32_t id)
{
    return pz_map_get(&catalog->by_id, key_of(kind, id));
}

uint32_t pz_catalog_find_string(const struct pz_catalog *catalog, const char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *each =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        if (each->kind == PZ_DEFINE_STRING && each->record.text_bytes == size &&
            !memcmp(each->text, text, size))
            return each->id;
    }
    return PZ_NO_NAME;
}

uint32_t pz_catalog_name_of(const struct pz_catalog *catalog, uint32_t zone)
{
    const struct pz_definition *definition = pz_catalog_find(catalog, PZ_DEFINE_ZONE, zone);
    if (!definition)
        return PZ_NO_NAME | zone;
    const uint32_t *fields = definition->record.fields;
    uint32_t string = fields[PZ_ZONE_FIELD_NAME] & PZ_MAX_ID;
    if (fields[PZ_ZONE_FIELD_FLAGS] & PZ_ZONE_AUTOMATIC)
        return string | PZ_AUTOMATIC_NAME;
    return fields[PZ_ZONE_FIELD_FLAGS] & PZ_ZONE_GPU ? string | PZ_GPU_NAME : string;
}

void pz_catalog_free(struct pz_catalog *catalog)
{
    for (size_t at = 0; at < catalog->definitions.count; at++)
        free(pz_vector_at(&catalog->definitions, void *, at));
    pz_vector_free(&catalog->definitions);
    pz_map_free(&catalog->by_id);
    *catalog = (struct pz_catalog){0};
}
