#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>

#include "events/sources.h"
#include "support/text.h"

/* Takes :u, :k or :uk off the end; after a PMU's closing slash the colon may be left out. */
static enum pz_mode take_ending(char *name)
{
    char *letters = name + strlen(name);
    enum pz_mode modes = 0;
    for (; letters > name && strchr("ukUK", letters[-1]); letters--)
        modes |= strchr("uU", letters[-1]) ? PZ_MODE_USER : PZ_MODE_KERNEL;
    if (!modes || letters <= name + 1 || !strchr(":/", letters[-1]))
        return 0;
    letters[letters[-1] == ':' ? -1 : 0] = '\0';
    return modes;
}

/* libpfm4 writes both as :u:k. */
static void take_modes(struct pz_event *event, char *name)
{
    enum pz_mode modes = 0;
    for (enum pz_mode more; (more = take_ending(name));)
        modes |= more;
    event->modes_given = modes;
    event->modes = modes ? modes : PZ_MODE_USER;
}

static bool find_raw(struct pz_event *event, const char *name)
{
    char digits[32];
    uint64_t config;
    if (!pz_after(name, "r") || strlen(name) > 19)
        return false;
    pz_set_text(digits, "0x%s", pz_after(name, "r0x") ? name + 3 : name + 1);
    if (!pz_parse_number(digits, &config))
        return false;
    pz_set_text(event->name, "r%llx", (unsigned long long)config);
    pz_event_encode(event, (struct pz_encoding){PERF_TYPE_RAW, .config = {config}});
    return event->any_core = true;
}

static enum pz_lookup find_breakpoint(struct pz_event *event, const char *name,
                                      struct pz_error *error)
{
    char text[PZ_LABEL_BYTES];
    pz_set_text(text, "%s", pz_after(name, "mem:"));
    char *access = text, *length = strsep(&access, ":"), *address = strsep(&length, "/");
    struct pz_encoding encoding = {PERF_TYPE_BREAKPOINT, .bp_type = access ? 0 : HW_BREAKPOINT_RW};
    for (; access && *access && strchr("rwx", *access); access++)
        encoding.bp_type |= *access == 'r'   ? HW_BREAKPOINT_R
                            : *access == 'w' ? HW_BREAKPOINT_W
                                             : HW_BREAKPOINT_X;
#if defined(__x86_64__)
    encoding.config[2] = encoding.bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
#else
    encoding.config[2] = HW_BREAKPOINT_LEN_4;
#endif
    if (!pz_parse_number(address, &encoding.config[1]) || (access && *access) ||
        (length && !pz_parse_number(length, &encoding.config[2])) || !encoding.bp_type ||
        encoding.bp_type > HW_BREAKPOINT_X) {
        pz_refuse(error, EINVAL,
                  "'%s' is not a breakpoint; write mem:ADDRESS[/BYTES][:r|w|rw|x], as in "
                  "mem:0x601040/8:w",
                  name);
        return PZ_NAME_BAD;
    }
    pz_set_text(event->name, "%s", name);
    pz_event_encode(event, encoding);
    return PZ_NAME_FOUND;
}

static bool find_dummy(struct pz_event *event, const char *name)
{
    pz_set_text(event->name, "not-really-an-event");
    if (strcasecmp(name, event->name))
        return false;
    event->family = PZ_FAMILY_DUMMY;
    return true;
}

/* ThreadPerf's one label for a vendor's event. */
static enum pz_lookup find_instruction_stall(struct pz_event *event, struct pz_error *error)
{
    if (pz_find_in_libpfm(event, "ILD_STALL:IQ_FULL", error) != PZ_NAME_FOUND) {
        pz_set_text(event->name, "ILD_STALL:IQ_FULL");
        pz_set_text(event->problem, "it needs libpfm4, and an Intel CPU that has %s", event->name);
    }
    return PZ_NAME_FOUND;
}

static enum pz_lookup refuse_modifier(const char *name, struct pz_error *error)
{
    char stem[PZ_LABEL_BYTES];
    struct pz_event other = {0};
    pz_set_text(stem, "%.*s", (int)strcspn(name, ":"), name);
    if (!pz_find_generic(&other, stem) && !find_raw(&other, stem))
        return PZ_NAME_UNKNOWN;
    pz_refuse(error, EINVAL, "'%s' has an unknown ending; an event takes :u, :k or :uk", name);
    return PZ_NAME_BAD;
}

/* The cheap places first. Tracepoints come late, as without tracefs any a:b might be one. */
static enum pz_lookup find(struct pz_event *event, const char *name, struct pz_error *error)
{
    if (pz_find_generic(event, name) || find_dummy(event, name) || find_raw(event, name))
        return PZ_NAME_FOUND;
    if (pz_after(name, "mem:"))
        return find_breakpoint(event, name, error);
    if (strchr(name, '/'))
        return pz_find_terms(event, name, error);
    if (!strcasecmp(name, "instructionStall"))
        return find_instruction_stall(event, error);
    if (refuse_modifier(name, error))
        return PZ_NAME_BAD;
    if (pz_find_listed(event, name))
        return PZ_NAME_FOUND;

    struct pz_event tracepoint = *event;
    bool may_be_tracepoint = pz_find_tracepoint(&tracepoint, name);
    enum pz_lookup result =
        tracepoint.encoding_count ? PZ_NAME_UNKNOWN : pz_find_in_libpfm(event, name, error);
    if (result == PZ_NAME_UNKNOWN && may_be_tracepoint) {
        *event = tracepoint;
        return PZ_NAME_FOUND;
    }
    return result != PZ_NAME_FOUND && pz_find_in_perf(event, name) ? PZ_NAME_FOUND : result;
}

/* With the kernel excluded, these would open and then read 0. */
static bool happens_in_kernel(const struct pz_event *event)
{
    return (event->encoding_count && event->encodings[0].type == PERF_TYPE_TRACEPOINT) ||
           pz_event_is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
           pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS) ||
           !strcmp(event->name, "cgroup-switches");
}

bool pz_event_resolve(struct pz_event *event, const char *text, struct pz_error *error)
{
    char name[PZ_LABEL_BYTES];
    *event = (struct pz_event){0};
    if (strlen(text) >= sizeof name - 8)
        return pz_refuse(error, EINVAL, "'%.60s...' is too long for an event", text);
    strcpy(name, text);
    take_modes(event, name);

    enum pz_lookup result = find(event, name, error);
    if (result != PZ_NAME_FOUND)
        return result == PZ_NAME_UNKNOWN && pz_refuse(error, ENOENT, "%s", text);

    bool is_clock = pz_event_is_software(event, PERF_COUNT_SW_TASK_CLOCK) ||
                    pz_event_is_software(event, PERF_COUNT_SW_CPU_CLOCK);
    if (event->modes_given && event->modes != PZ_MODE_BOTH &&
        (is_clock || (happens_in_kernel(event) && event->modes == PZ_MODE_USER)))
        return pz_refuse(
            error, EINVAL, "%s %s, so write it without the ending of '%s'", event->name,
            is_clock ? "covers both user and kernel mode" : "happens in the kernel", text);
    if (is_clock || happens_in_kernel(event))
        event->modes = is_clock ? PZ_MODE_USER : PZ_MODE_BOTH;
    else if (event->modes != PZ_MODE_USER && !strstr(event->name, "::"))
        pz_add_text(event->name, event->modes == PZ_MODE_BOTH ? ":uk" : ":k");
    return true;
}
