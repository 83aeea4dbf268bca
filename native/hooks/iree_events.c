/* Lists the events that this machine can count, for IREE_HOOK_LIST_EVENT_TYPES. */

#include <unistd.h>

#include "api/api.h"
#include "counters/request.h"
#include "events/catalogue.h"
#include "events/zen.h"
#include "hooks/iree.h"
#include "support/printer.h"
#include "support/text.h"

enum { NAME_WIDTH = 27 };

struct listing {
    struct pz_printer printer;
    struct pz_plan plan; /* of the event that is being tried */
    size_t left_out;
    char first_problem[PZ_LABEL_BYTES + PZ_PROBLEM_BYTES];
};

/* Returns why none of the events that a name stands for can be counted, or NULL if one can. */
static const char *problem_of(struct pz_plan *plan, const char *name)
{
    struct pz_error error;
    memset(plan, 0, sizeof *plan);
    if (!pz_request_events(plan, name, &error))
        return "it is listed, but does not resolve";
    pz_plan_find_ways(plan);
    for (size_t at = 0; at < plan->events.count; at++)
        if (!*plan->events.items[at].problem)
            return NULL;
    return plan->events.items[0].problem;
}

static void print_event(const char *name, const char *description, void *visitor)
{
    struct listing *listing = visitor;
    const char *problem = problem_of(&listing->plan, name);
    if (!problem) {
        pz_add_format(&listing->printer.text, "%-*s %s\n", NAME_WIDTH, name, description);
        return;
    }
    if (!listing->left_out)
        pz_set_text(listing->first_problem, "%s: %s", name, problem);
    listing->left_out++;
}

static void print_listed_event(const struct pz_listed_event *event, void *visitor)
{
    print_event(event->name, event->description, visitor);
}

static void print_events(struct listing *listing)
{
    pz_list_events(print_listed_event, listing);
    pz_list_zen_events(print_event, listing);
    struct pz_bytes *out = &listing->printer.text;
    pz_add_literal(out, "\nThe names of libpfm4 and perf work too, where those are installed.\n");
    if (listing->left_out)
        pz_add_format(out, "%zu more cannot be counted here, such as %s.\n", listing->left_out,
                      listing->first_problem);
    pz_printer_flush(&listing->printer);
}

void pz_private_iree_list_events(void)
{
    if (!secure_getenv("IREE_HOOK_LIST_EVENT_TYPES"))
        return;
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing) {
        pz_complain("cannot list the events: out of memory");
        _exit(1);
    }
    listing->printer.fd = STDOUT_FILENO;
    print_events(listing);
    _exit(0);
}
