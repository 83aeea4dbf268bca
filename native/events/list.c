#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "events/event.h"
#include "support/text.h"

static const char separators[] = ", \t\r\n";

/* clang-format off */
const char *const pz_event_sets[] = {
    "ipc",    "cycles,instructions",
    "cache",  "cache-references,cache-misses,L1-dcache-loads,L1-dcache-load-misses",
    "branch", "branches,branch-misses",
    "tlb",    "dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "sched",  "context-switches,cpu-migrations",
    NULL,
};
/* clang-format on */

/* A PMU's terms and libpfm4's modifiers have an '=' too, but only after a '/' or ':'. */
static const char *past_label(const char *item)
{
    size_t size = strcspn(item, "=/:, \t\r\n");
    return item[size] == '=' ? item + size + 1 : item;
}

/* Between a PMU's slashes, commas are part of the event. */
static const char *end_of(const char *event)
{
    const char *slash = event + strcspn(event, "/:, \t\r\n");
    const char *closing = *slash == '/' ? strchr(slash + 1, '/') : NULL;
    const char *from = closing ? closing : event;
    return from + strcspn(from, separators);
}

static bool decode_label(char label[PZ_LABEL_BYTES], const char *at, const char *end)
{
    size_t size = 0;
    for (; at < end && size < PZ_LABEL_BYTES - 1; at++) {
        char byte = *at;
        if (*at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            byte = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        label[size++] = byte;
    }
    label[size] = '\0';
    return at == end && size && strlen(label) == size;
}

static bool add(struct pz_events *events, const struct pz_event *event, struct pz_error *error)
{
    for (const struct pz_event *old = events->items; old < events->items + events->count; old++)
        if (!strcmp(old->label, event->label))
            return !strcmp(old->name, event->name) ||
                   pz_refuse(error, EINVAL, "the label '%s' is given to both %s and %s", old->label,
                             old->name, event->name);
    if (events->count == PZ_MAX_NAMED_EVENTS)
        return pz_refuse(error, EINVAL, "at most %d events can be counted in one run",
                         PZ_MAX_NAMED_EVENTS);
    events->items[events->count++] = *event;
    return true;
}

static const char *set_named(const char *name)
{
    for (const char *const *set = pz_event_sets; *set; set += 2)
        if (!strcasecmp(name, *set))
            return set[1];
    return NULL;
}

static bool add_list(struct pz_events *events, const char *list, struct pz_error *error)
{
    for (const char *item = list, *end; *(item += strspn(item, separators)); item = end) {
        const char *start = past_label(item);
        char text[PZ_LABEL_BYTES];
        end = end_of(start);
        pz_set_text(text, "%.*s", (int)(end - start), start);
        if (start > item && (!*text || set_named(text)))
            return pz_refuse(error, EINVAL,
                             "a label takes one event, as in loads=L1-dcache-loads; got '%.*s'",
                             (int)(end - item), item);
        if (set_named(text)) {
            if (!add_list(events, set_named(text), error))
                return false;
            continue;
        }
        struct pz_event event;
        if (!pz_event_resolve(&event, text, error))
            return false;
        if (start == item)
            strcpy(event.label, text);
        else if (!decode_label(event.label, item, start - 1))
            return pz_refuse(error, EINVAL, "the label of %s needs 1 to %d bytes, and no NUL", text,
                             PZ_LABEL_BYTES - 1);
        if (!add(events, &event, error))
            return false;
    }
    return true;
}

bool pz_events_parse(struct pz_events *events, const char *list, struct pz_error *error)
{
    events->count = 0;
    return add_list(events, list, error);
}
