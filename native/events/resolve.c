/* Resolves one event: reads its modes, and looks its name up in each of the places in sources.h.
 * Raw events, breakpoints and the dummy event need no table, and are parsed here. */

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>

#include "events/cpu.h"
#include "events/pmus.h"
#include "events/sources.h"
#include "events/topdown.h"
#include "events/vendors.h"
#include "events/zen.h"
#include "support/text.h"

enum {
    MAX_RAW_NAME_LENGTH = 19, /* "r0x" and 16 digits */
    SPARE_NAME_BYTES = 8,     /* room to add an ending, such as ":uk" */
};

/* Cuts :u, :k or :uk off the end of a name and returns those modes, or returns 0 if it has no such
 * ending. After a PMU's closing slash, the colon may be left out. */
static enum pz_mode strip_ending(char *name)
{
    char *letters = name + strlen(name);
    enum pz_mode modes = 0;
    for (; letters > name && strchr("ukUK", letters[-1]); letters--)
        modes |= strchr("uU", letters[-1]) ? PZ_MODE_USER : PZ_MODE_KERNEL;
    if (!modes || letters <= name + 1)
        return 0;
    if (letters[-1] == ':')
        letters[-1] = '\0';
    else if (letters[-1] == '/')
        letters[0] = '\0';
    else
        return 0;
    return modes;
}

/* Cuts all such endings off the name, and sets the event's modes. There can be several, as libpfm4
 * writes both modes as :u:k. */
static void strip_modes(struct pz_event *event, char *name)
{
    enum pz_mode modes = 0;
    for (enum pz_mode more = strip_ending(name); more; more = strip_ending(name))
        modes |= more;
    event->modes_given = modes != 0;
    event->modes = modes ? modes : PZ_MODE_USER;
}

/* A raw event is `r` and its config in hexadecimal. */
static bool find_raw(struct pz_event *event, const char *name)
{
    if (!pz_skip_prefix(name, "r") || strlen(name) > MAX_RAW_NAME_LENGTH)
        return false;
    const char *digits = pz_skip_prefix(name, "r0x");
    if (!digits)
        digits = pz_skip_prefix(name, "r");
    char number[32];
    uint64_t config;
    pz_set_text(number, "0x%s", digits);
    if (!pz_parse_number(number, &config))
        return false;
    pz_set_text(event->name, "r%llx", (unsigned long long)config);
    pz_event_add_encoding(event, (struct pz_encoding){PERF_TYPE_RAW, .config = {config}});
    event->any_core = true;
    return true;
}

/* Returns the bp_type for the letters r, w, rw or x, and HW_BREAKPOINT_EMPTY for any others. */
static uint32_t parse_access(const char *letters)
{
    uint32_t access = HW_BREAKPOINT_EMPTY;
    for (const char *at = letters; *at; at++) {
        if (*at == 'r')
            access |= HW_BREAKPOINT_R;
        else if (*at == 'w')
            access |= HW_BREAKPOINT_W;
        else if (*at == 'x')
            access |= HW_BREAKPOINT_X;
        else
            return HW_BREAKPOINT_EMPTY;
    }
    /* Execution cannot be watched together with reading or writing. */
    return access > HW_BREAKPOINT_X ? HW_BREAKPOINT_EMPTY : access;
}

/* Parses ADDRESS[/BYTES][:ACCESS], and cuts the text up in doing so. */
static bool parse_breakpoint(char *text, struct pz_encoding *encoding)
{
    /* strsep leaves its argument at what follows the separator, or NULL if there is none. */
    char *access = text;
    char *length = strsep(&access, ":");
    char *address = strsep(&length, "/");

    uint32_t bp_type = access ? parse_access(access) : HW_BREAKPOINT_RW;
    if (bp_type == HW_BREAKPOINT_EMPTY)
        return false;
    uint64_t bytes = HW_BREAKPOINT_LEN_4;
#if defined(__x86_64__)
    if (bp_type == HW_BREAKPOINT_X)
        bytes = sizeof(long);
#endif
    if (length && !pz_parse_number(length, &bytes))
        return false;
    uint64_t start;
    if (!pz_parse_number(address, &start))
        return false;
    /* The kernel's bp_addr and bp_len are other names for config1 and config2. */
    *encoding = (struct pz_encoding){PERF_TYPE_BREAKPOINT, bp_type, .config = {0, start, bytes}};
    return true;
}

static enum pz_lookup find_breakpoint(struct pz_event *event, const char *name,
                                      struct pz_error *error)
{
    char text[PZ_LABEL_BYTES];
    pz_set_text(text, "%s", pz_skip_prefix(name, "mem:"));
    struct pz_encoding encoding;
    if (!parse_breakpoint(text, &encoding)) {
        pz_refuse(error, EINVAL,
                  "'%s' is not a breakpoint; write mem:ADDRESS[/BYTES][:r|w|rw|x], as in "
                  "mem:0x601040/8:w",
                  name);
        return PZ_NAME_BAD;
    }
    pz_set_text(event->name, "%s", name);
    pz_event_add_encoding(event, encoding);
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

/* `instructionStall` is the one label of ThreadPerf's that stands for a vendor's event. It is
 * always found, though perhaps with a problem. */
static enum pz_lookup find_instruction_stall(struct pz_event *event, struct pz_error *error)
{
    if (pz_find_in_libpfm(event, "ILD_STALL:IQ_FULL", error) != PZ_NAME_FOUND) {
        pz_set_text(event->name, "ILD_STALL:IQ_FULL");
        pz_set_text(event->problem, "it needs libpfm4, and an Intel CPU that has %s", event->name);
    }
    return PZ_NAME_FOUND;
}

/* Whether the name, up to its first colon, is a generic or a raw event. */
static bool has_generic_or_raw_stem(const char *name)
{
    char stem[PZ_LABEL_BYTES];
    struct pz_event unused = {0};
    pz_set_text(stem, "%.*s", (int)strcspn(name, ":"), name);
    return pz_find_generic(&unused, stem) || find_raw(&unused, stem);
}

/* Looks in the table of Zen events, in libpfm4 and in perf, and then among other CPUs' names. */
static enum pz_lookup find_vendor_event(struct pz_event *event, const char *name,
                                        struct pz_error *error)
{
    int zen = pz_this_cpu().zen;
    enum pz_lookup in_table = pz_find_zen(event, name, zen, error);
    if (in_table == PZ_NAME_FOUND)
        return in_table;
    /* A libpfm4 that is older than the CPU can take it for an earlier generation. */
    bool is_of_another_zen = zen && pz_zens_with(name);
    enum pz_lookup in_libpfm =
        is_of_another_zen ? PZ_NAME_UNKNOWN : pz_find_in_libpfm(event, name, error);
    if (in_libpfm == PZ_NAME_FOUND || pz_find_in_perf(event, name) || pz_find_foreign(event, name))
        return PZ_NAME_FOUND;
    return in_libpfm == PZ_NAME_BAD ? in_libpfm : in_table;
}

/* Where tracefs cannot be read, any a:b might be a tracepoint. So a tracepoint that tracefs lists
 * comes before the vendors' events, but a guess at one comes after them. */
static enum pz_lookup find_tracepoint_or_vendor_event(struct pz_event *event, const char *name,
                                                      struct pz_error *error)
{
    struct pz_event tracepoint = *event;
    bool may_be_tracepoint = pz_find_tracepoint(&tracepoint, name);
    if (!tracepoint.encoding_count) {
        enum pz_lookup result = find_vendor_event(event, name, error);
        if (result != PZ_NAME_UNKNOWN || !may_be_tracepoint || pz_is_spelled_by_a_vendor(name))
            return result;
    }
    *event = tracepoint;
    return PZ_NAME_FOUND;
}

/* Looks up a name whose modes have been cut off. The cheap places come first. */
static enum pz_lookup find(struct pz_event *event, const char *name, struct pz_error *error)
{
    if (pz_find_generic(event, name) || pz_find_resource(event, name) || find_dummy(event, name) ||
        find_raw(event, name))
        return PZ_NAME_FOUND;
    if (pz_skip_prefix(name, "mem:"))
        return find_breakpoint(event, name, error);
    if (strchr(name, '/'))
        return pz_find_terms(event, name, error);
    if (!strcasecmp(name, "instructionStall"))
        return find_instruction_stall(event, error);
    if (has_generic_or_raw_stem(name)) {
        pz_refuse(error, EINVAL, "'%s' has an unknown ending; an event takes :u, :k or :uk", name);
        return PZ_NAME_BAD;
    }
    if (pz_find_listed(event, name) || pz_find_topdown(event, name))
        return PZ_NAME_FOUND;
    return find_tracepoint_or_vendor_event(event, name, error);
}

static bool is_clock(const struct pz_event *event)
{
    return pz_event_is_software(event, PERF_COUNT_SW_TASK_CLOCK) ||
           pz_event_is_software(event, PERF_COUNT_SW_CPU_CLOCK);
}

/* With the kernel excluded, these would open and then read 0. */
static bool happens_in_kernel(const struct pz_event *event)
{
    return (event->encoding_count && event->encodings[0].type == PERF_TYPE_TRACEPOINT) ||
           pz_event_is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
           pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS) ||
           !strcmp(event->name, "cgroup-switches");
}

/* Some events have fixed modes, and an ending that contradicts those is refused. Any other event
 * gets its modes in its name, unless they are the default. `text` is what the user wrote. */
static bool apply_modes(struct pz_event *event, const char *text, struct pz_error *error)
{
    if (event->family == PZ_FAMILY_RESOURCE) {
        if (event->modes_given)
            return pz_refuse(error, EINVAL,
                             "%s has no modes, so write it without the ending of '%s'", event->name,
                             text);
    } else if (is_clock(event)) {
        if (event->modes_given && event->modes != PZ_MODE_BOTH)
            return pz_refuse(
                error, EINVAL,
                "%s covers both user and kernel mode, so write it without the ending of '%s'",
                event->name, text);
        /* A clock reads the same in any mode, and user mode needs the least permission. */
        event->modes = PZ_MODE_USER;
    } else if (happens_in_kernel(event)) {
        if (event->modes_given && event->modes == PZ_MODE_USER)
            return pz_refuse(error, EINVAL,
                             "%s happens in the kernel, so write it without the ending of '%s'",
                             event->name, text);
        event->modes = PZ_MODE_BOTH;
    } else {
        /* libpfm4's full names, which start with PMU::, have their modes already. */
        if (event->modes != PZ_MODE_USER && !strstr(event->name, "::"))
            pz_add_text(event->name, event->modes == PZ_MODE_BOTH ? ":uk" : ":k");
    }
    return true;
}

bool pz_event_resolve(struct pz_event *event, const char *text, struct pz_error *error)
{
    char name[PZ_LABEL_BYTES];
    *event = (struct pz_event){0};
    if (strlen(text) >= sizeof name - SPARE_NAME_BYTES)
        return pz_refuse(error, EINVAL, "'%.60s...' is too long for an event", text);
    strcpy(name, text);
    strip_modes(event, name);

    enum pz_lookup result = find(event, name, error);
    if (result == PZ_NAME_UNKNOWN)
        return pz_refuse(error, ENOENT, "%s", text);
    if (result == PZ_NAME_BAD)
        return false;
    return apply_modes(event, text, error);
}
