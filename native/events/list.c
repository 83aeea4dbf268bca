/* Splits a list of events into items, expands its named sets, and decodes its labels. */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "events/event.h"
#include "events/topdown.h"
#include "support/text.h"

#define SEPARATORS ", \t\r\n"

static const struct {
    const char *name;
    const char *events; /* NULL if they depend on the CPU */
} named_sets[] = {
    {"ipc", "cycles,instructions"},
    {"cache", "cache-references,cache-misses,L1-dcache-loads,L1-dcache-load-misses"},
    {"branch", "branches,branch-misses"},
    {"tlb", "dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses"},
    {"topdown", NULL},
    {"sched", "context-switches,cpu-migrations"},
    {"memory", "allocated-bytes,allocations,peak-rss-growth"},
    {"io", "read-bytes,written-bytes,read-syscalls,write-syscalls,disk-read-bytes,"
           "disk-written-bytes"},
};

/* Returns where an item's event starts, after any LABEL=. A PMU's terms and libpfm4's modifiers
 * have an '=' too, but only after a '/' or ':'. */
static const char *start_of_event(const char *item)
{
    size_t size = strcspn(item, "=/:" SEPARATORS);
    return item[size] == '=' ? item + size + 1 : item;
}

/* Returns the separator or NUL that ends an event. Between a PMU's slashes, commas are part of the
 * event. */
static const char *end_of_event(const char *event)
{
    const char *slash = event + strcspn(event, "/:" SEPARATORS);
    const char *closing = *slash == '/' ? strchr(slash + 1, '/') : NULL;
    const char *from = closing ? closing : event;
    return from + strcspn(from, SEPARATORS);
}

/* Undoes percent-encoding. Returns false if the label is empty, is too long, or contains a NUL. */
static bool decode_label(char label[PZ_LABEL_BYTES], const char *at, const char *end)
{
    size_t size = 0;
    for (; at < end && size < PZ_LABEL_BYTES - 1; at++) {
        char byte = *at;
        if (*at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            char digits[] = {at[1], at[2], '\0'};
            byte = (char)strtoul(digits, NULL, 16);
            at += 2;
        }
        label[size++] = byte;
    }
    label[size] = '\0';
    return at == end && size && strlen(label) == size;
}

/* An event that is there already under the same label is not added again. */
static bool add_event(struct pz_events *events, const struct pz_event *event,
                      struct pz_error *error)
{
    for (const struct pz_event *old = events->items; old < events->items + events->count; old++) {
        if (strcmp(old->label, event->label))
            continue;
        if (!strcmp(old->name, event->name))
            return true;
        return pz_refuse(error, EINVAL, "the label '%s' is given to both %s and %s", old->label,
                         old->name, event->name);
    }
    if (events->count == PZ_MAX_NAMED_EVENTS)
        return pz_refuse(error, EINVAL, "at most %d events can be counted in one run",
                         PZ_MAX_NAMED_EVENTS);
    events->items[events->count++] = *event;
    return true;
}

const char *pz_named_set_at(size_t number)
{
    return number < pz_length(named_sets) ? named_sets[number].name : NULL;
}

bool pz_expand_named_set(char list[PZ_SET_BYTES], const char *name)
{
    for (size_t at = 0; at < pz_length(named_sets); at++) {
        if (strcasecmp(name, named_sets[at].name))
            continue;
        if (named_sets[at].events)
            strcpy(list, named_sets[at].events);
        else
            pz_list_topdown(list);
        return true;
    }
    return false;
}

static bool add_list(struct pz_events *events, const char *list, struct pz_error *error);

/* Adds one item of a list. Its event or named set runs from `start` to `end`. */
static bool add_item(struct pz_events *events, const char *item, const char *start, const char *end,
                     struct pz_error *error)
{
    char text[PZ_LABEL_BYTES];
    pz_set_text(text, "%.*s", (int)(end - start), start);
    bool has_label = start > item;
    char set_events[PZ_SET_BYTES];
    bool is_set = pz_expand_named_set(set_events, text);
    if (has_label && (!*text || is_set))
        return pz_refuse(error, EINVAL,
                         "a label takes one event, as in loads=L1-dcache-loads; got '%.*s'",
                         (int)(end - item), item);
    if (is_set)
        return add_list(events, set_events, error);

    struct pz_event event;
    if (!pz_event_resolve(&event, text, error))
        return false;
    if (!has_label)
        strcpy(event.label, text);
    else if (!decode_label(event.label, item, start - 1))
        return pz_refuse(error, EINVAL, "the label of %s needs 1 to %d bytes, and no NUL", text,
                         PZ_LABEL_BYTES - 1);
    return add_event(events, &event, error);
}

static bool add_list(struct pz_events *events, const char *list, struct pz_error *error)
{
    const char *item = list + strspn(list, SEPARATORS);
    while (*item) {
        const char *start = start_of_event(item);
        const char *end = end_of_event(start);
        if (!add_item(events, item, start, end, error))
            return false;
        item = end + strspn(end, SEPARATORS);
    }
    return true;
}

const char *pz_events_first_item(const char *list, size_t *size)
{
    const char *item = list + strspn(list, SEPARATORS);
    *size = (size_t)(end_of_event(start_of_event(item)) - item);
    return item;
}

bool pz_events_parse(struct pz_events *events, const char *list, struct pz_error *error)
{
    events->count = 0;
    return add_list(events, list, error);
}
