/* Keeps the process's attributes, with a version for each so that threads can write only
 * changes. */
#include "record/buffer/attrs.h"

#include <stdlib.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/buffer/names.h"
#include "record/meters/events.h"
#include "record/storage/warnings.h"

struct attr {
    struct pz_value value; /* It owns its text. A removed attribute stays, as PZ_NONE. */
    uint64_t version;      /* of all the attributes, when this one last changed */
};

/* Guarded by the lock. The attributes outlive a recording. */
static struct {
    uint64_t version; /* counts the changes */
    size_t words;     /* that the records of all the attributes take */
    size_t count;
    struct attr items[PZ_MAX_ATTRS];
} attrs;

size_t pz_attrs_words(void) { return attrs.words; }

const struct pz_value *pz_attr_at(size_t at)
{
    return at < attrs.count ? &attrs.items[at].value : NULL;
}

bool pz_attrs_changed(const struct pz_thread *thread)
{
    return thread->buffer.attrs_version != attrs.version;
}

void pz_attrs_put_all(struct pz_thread *thread)
{
    for (size_t at = 0; at < attrs.count; at++)
        if (attrs.items[at].value.type != PZ_NONE)
            pz_put_value(thread, PZ_ATTR, &attrs.items[at].value);
    thread->buffer.attrs_version = attrs.version;
}

void pz_attrs_put_changes(struct pz_thread *thread)
{
    for (size_t at = 0; at < attrs.count; at++)
        if (attrs.items[at].version > thread->buffer.attrs_version)
            pz_put_value(thread, PZ_ATTR, &attrs.items[at].value);
    thread->buffer.attrs_version = attrs.version;
}

static struct attr *find_attr(uint32_t key)
{
    for (size_t at = 0; at < attrs.count; at++)
        if (attrs.items[at].value.key == key)
            return &attrs.items[at];
    return NULL;
}

/* Gives the value a copy of its text. Returns false if that does not fit beside the other
 * attributes, or there is no memory. */
static bool copy_text(struct pz_value *value, size_t other_words)
{
    if (other_words * sizeof(uint64_t) + value->bits > PZ_MAX_ATTR_BYTES)
        return false;
    char *text = malloc(value->bits + 1);
    if (!text)
        return false;
    memcpy(text, value->text, value->bits);
    value->text = text;
    return true;
}

/* Returns false if the value had to be left out. */
static bool set_attr(struct pz_value value)
{
    struct attr *attr = find_attr(value.key);
    if (!attr && value.type == PZ_NONE)
        return true;
    if (!attr && attrs.count == PZ_MAX_ATTRS)
        return false;

    size_t other_words = attrs.words - (attr ? pz_value_words(&attr->value) : 0);
    bool kept = true;
    if (value.type == PZ_TEXT)
        kept = copy_text(&value, other_words);
    /* The old value is no longer true, so it is removed even if the new one cannot be kept. */
    if (!kept)
        value.type = PZ_NONE;

    if (!attr)
        attr = &attrs.items[attrs.count++];
    else if (attr->value.type == PZ_TEXT)
        free((void *)(uintptr_t)attr->value.text);
    attrs.version++;
    *attr = (struct attr){value, attrs.version};
    attrs.words = other_words + pz_value_words(&value);
    return kept;
}

void pz_private_set_attr(const struct pz_value *value)
{
    pz_lock();
    if (value->key && !set_attr(*value))
        pz_warn("an attribute was left out: a process can have %d, with %d bytes in all",
                PZ_MAX_ATTRS, PZ_MAX_ATTR_BYTES);
    if (pz_string_is(value->key, "trial"))
        pz_events_set_trial(value);
    pz_bump_generation(0, 0);
    pz_unlock();
}
