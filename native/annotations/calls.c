/* The zones, tags and warnings of ranges of either kind. */

#include <stdio.h>

#include "annotations/ranges.h"

struct pz_reception *pz_reception;

__attribute__((constructor)) static void on_load(void) { pz_reception = pz_private_reception(); }

uint32_t pz_zone_of_slowly(struct pz_name *name)
{
    if (!pz_load(&pz_reception->is_noted)) {
        pz_store(&pz_reception->is_noted, true);
        pz_private_note("annotations", (struct pz_text){"used", strlen("used")});
    }
    if (pz_load(&name->zone) || !name->number)
        return pz_load(&name->zone);
    const struct pz_range_hooks *hooks = pz_acquire(&pz_reception->hooks);
    uint32_t zone = hooks ? hooks->make_zone(name->text, PZ_ZONE_NATIVE)
                          : pz_private_zone(name->text, "", 0, PZ_ZONE_NATIVE);
    pz_store(&name->zone, zone);
    return zone;
}

void pz_tag_range(enum pz_range_tag tag, struct pz_value value)
{
    static const char *const texts[] = {
        [PZ_TAG_DOMAIN] = "domain", [PZ_TAG_CATEGORY] = "category", [PZ_TAG_PAYLOAD] = "payload",
        [PZ_TAG_SIZES] = "shapes",  [PZ_TAG_MARK] = "mark",
    };
    static uint32_t keys[pz_length(texts)];
    value.key = pz_load(&keys[tag]);
    if (pz_unlikely(!value.key)) {
        value.key = pz_private_string((struct pz_text){texts[tag], strlen(texts[tag])});
        pz_store(&keys[tag], value.key);
    }
    pz_private_annotate(PZ_TAG, &value);
}

void pz_tag_range_with_text(enum pz_range_tag tag, struct pz_text text)
{
    pz_tag_range(tag, (struct pz_value){.type = PZ_TEXT, .bits = text.size, .text = text.bytes});
}

size_t pz_size_of_number(enum pz_number_type type)
{
    if (type == PZ_UINT16 || type == PZ_INT16)
        return 2;
    return type == PZ_UINT32 || type == PZ_INT32 || type == PZ_FLOAT32 ? 4 : 8;
}

struct pz_value pz_value_at(const void *address, enum pz_number_type type)
{
    union {
        uint64_t bits;
        int32_t int32;
        int16_t int16;
        float float32;
        double float64;
    } number = {0};
    memcpy(&number, address, pz_size_of_number(type));
    if (type == PZ_INT32)
        number.bits = (uint64_t)number.int32;
    else if (type == PZ_INT16)
        number.bits = (uint64_t)number.int16;
    else if (type == PZ_FLOAT32)
        number.float64 = number.float32;

    struct pz_value value = {.type = PZ_INT, .bits = number.bits};
    if (type == PZ_FLOAT32 || type == PZ_FLOAT64)
        value.type = PZ_FLOAT;
    else if (type == PZ_UINT64 && number.bits > INT64_MAX)
        value.type = PZ_UINT;
    return value;
}

void pz_warn_of_mistake(struct pz_mistake *mistake, const char *format, const struct pz_name *name)
{
    if (!pz_is_receiving())
        return;
    const struct pz_name *first = NULL;
    if (!__atomic_compare_exchange_n(&mistake->first_name, &first, name, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE))
        name = first;
    char message[512];
    snprintf(message, sizeof message, format, name->text.bytes);
    pz_private_warn(message);
}
