#include "record/buffer/attrs.h"

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/buffer/names.h"
#include "record/buffer/records.h"
#include "record/meters/events.h"
#include "record/storage/warnings.h"

struct attr {
    struct pz_value value; /* owns its text; a removed attribute stays, as PZ_NONE */
    uint64_t version;
};

static struct attr attrs[PZ_MAX_ATTRS];
static size_t attr_count, attr_words;
static uint64_t version;

size_t pz_attrs_words(void) { return attr_words; }
const struct pz_value *pz_attr_at(size_t at) { return at < attr_count ? &attrs[at].value : NULL; }
bool pz_attrs_changed(const struct pz_thread *thread)
{
    return thread->buffer.attrs_version != version;
}

void pz_attrs_put(struct pz_thread *thread, bool changes_only)
{
    for (const struct attr *attr = attrs; attr < attrs + attr_count; attr++)
        if (changes_only ? attr->version > thread->buffer.attrs_version
                         : attr->value.type != PZ_NONE)
            pz_put_value(thread, PZ_ATTR, &attr->value);
    thread->buffer.attrs_version = version;
}

void pz_attrs_put_changes(struct pz_thread *thread) { pz_attrs_put(thread, true); }

static bool set(struct pz_value value)
{
    struct attr *attr = attrs;
    while (attr < attrs + attr_count && attr->value.key != value.key)
        attr++;
    bool is_new = attr == attrs + attr_count;
    if (is_new && (value.type == PZ_NONE || attr_count == PZ_MAX_ATTRS))
        return value.type == PZ_NONE;

    size_t other_words = attr_words - (is_new ? 0 : pz_value_words(&attr->value));
    char *text = NULL;
    bool fits = value.type != PZ_TEXT || ((other_words * 8 + value.bits <= PZ_MAX_ATTR_BYTES) &&
                                          (text = malloc(value.bits + 1)));
    if (text)
        value.text = memcpy(text, value.text, value.bits);
    else if (!fits)
        value.type = PZ_NONE; /* the old value is no longer true */

    if (!is_new && attr->value.type == PZ_TEXT)
        free((void *)(uintptr_t)attr->value.text);
    *attr = (struct attr){value, ++version};
    attr_count += is_new;
    attr_words = other_words + pz_value_words(&value);
    return fits;
}

void pz_private_set_attr(const struct pz_value *value)
{
    pz_lock();
    if (value->key && !set(*value))
        pz_warn("an attribute was left out: a process can have %d, with %d bytes in all",
                PZ_MAX_ATTRS, PZ_MAX_ATTR_BYTES);
    if (pz_string_is(value->key, "trial"))
        pz_events_set_trial(value);
    pz_bump_generation(0, 0);
    pz_unlock();
}
