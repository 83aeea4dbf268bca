/* Looks up the kernel's tracepoints, which tracefs lists. */

#include <errno.h>
#include <string.h>

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

/* The places where tracefs may be mounted. The first is the usual one. */
static const char *const roots[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};

/* Whether the name is like `sched:sched_switch`. */
static bool looks_like_a_tracepoint(const char *name)
{
    size_t subsystem_length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    if (!subsystem_length || name[subsystem_length] != ':')
        return false;
    const char *tracepoint = name + subsystem_length + 1;
    return strlen(tracepoint) > 2 && pz_is_file_name(tracepoint);
}

/* Reads a tracepoint's config. Returns false, and sets errno, if its file cannot be read. */
static bool read_id(const char *root, const char *name, uint64_t *id)
{
    char text[32];
    int subsystem_length = (int)strcspn(name, ":");
    const char *tracepoint = name + subsystem_length + 1;
    if (!pz_read_text(text, sizeof text, "%s/events/%.*s/%s/id", root, subsystem_length, name,
                      tracepoint))
        return false;
    return pz_parse_number(text, id);
}

static bool can_read_tracefs(const char *root)
{
    char text[32];
    return pz_read_text(text, sizeof text, "%s/events/header_page", root);
}

bool pz_find_tracepoint(struct pz_event *event, const char *name)
{
    if (!looks_like_a_tracepoint(name))
        return false;
    pz_set_text(event->name, "%s", name);
    event->family = PZ_FAMILY_SOFTWARE;

    bool forbidden = false;
    for (size_t at = 0; at < pz_length(roots); at++) {
        uint64_t id;
        if (read_id(roots[at], name, &id)) {
            pz_event_add_encoding(event,
                                  (struct pz_encoding){PERF_TYPE_TRACEPOINT, .config = {id}});
            return true;
        }
        if (at == 0 && errno == EACCES)
            forbidden = true;
        /* If the list is there to be read, this name is not in it. */
        if (can_read_tracefs(roots[at]))
            return false;
    }
    if (forbidden)
        pz_set_text(event->problem,
                    "this user cannot read %s, which lists the tracepoints; root can", roots[0]);
    else
        pz_set_text(event->problem,
                    "tracefs, which lists the tracepoints, is not mounted; as root: "
                    "mount -t tracefs nodev %s",
                    roots[0]);
    return true;
}
