/* Reads the totals from the file that Callgrind dumps at the end of a region. */
#include "record/calls/callgrind.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "record/base/records.h"
#include "record/base/simulator_config.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/threads/attach.h"
#include "support/text.h"

/* For each of pz_simulated_events, the names of Callgrind's events that it is the sum of. */
static const char *const terms[PZ_SIMULATED_EVENTS] = {" Ir ", " I1mr D1mr D1mw ",
                                                       " ILmr DLmr DLmw ", " Bcm Bim "};

/* `names` and `totals` are lists that go together, except that Callgrind leaves out any zeros at
 * the end of the totals. */
static void add_up(char *names, char *totals, uint64_t counts[PZ_SIMULATED_EVENTS])
{
    for (char *rest, *name = strtok_r(names, " \n", &rest); name;
         name = strtok_r(NULL, " \n", &rest)) {
        char word[32];
        uint64_t total = strtoull(totals, &totals, 10);
        pz_set_text(word, " %s ", name);
        for (size_t event = 0; event < PZ_SIMULATED_EVENTS; event++)
            if (strstr(terms[event], word))
                counts[event] += total;
    }
}

/* Returns false unless the file has an `events:` line, and a `totals:` line after it. */
static bool read_dump(const char *path, uint64_t counts[PZ_SIMULATED_EVENTS])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char names[256] = "";
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, file) > 0) {
        if (pz_skip_prefix(line, "events:")) {
            pz_set_text(names, "%s", pz_skip_prefix(line, "events:"));
        } else if (*names && pz_skip_prefix(line, "totals:")) {
            add_up(names, line + strlen("totals:"), counts);
            found = true;
        }
    }
    free(line);
    fclose(file);
    return found;
}

/* Reads this process's dump, provided there is exactly one, and removes all that there are. */
static bool take_dump(uint64_t counts[PZ_SIMULATED_EVENTS])
{
    char pattern[PATH_MAX];
    glob_t dumps;
    pz_set_text(pattern, "%s.%d.*", secure_getenv("_PERFZONE_CALLGRIND"), getpid());
    if (glob(pattern, 0, NULL, &dumps))
        return false;
    bool found = false;
    if (dumps.gl_pathc == 1)
        found = read_dump(dumps.gl_pathv[0], counts);
    for (size_t at = 0; at < dumps.gl_pathc; at++)
        unlink(dumps.gl_pathv[at]);
    globfree(&dumps);
    return found;
}

/* Whether the innermost call has that key, is recorded, and can have counts. */
static bool can_take_counts(const struct pz_thread *thread, uint64_t key)
{
    return thread && thread->fast.top->id && thread->fast.top->key == key &&
           thread->counting.slot_count && !thread->status.dropping;
}

static void put_counts(struct pz_thread *thread, const uint64_t counts[PZ_SIMULATED_EVENTS])
{
    if (thread->fast.cursor >= thread->fast.entry.cursor && !pz_chunk_renew(thread))
        return;
    uint32_t first_slot = thread->counting.slot_count - 1 - PZ_SIMULATED_EVENTS;
    pz_put(thread, pz_short(PZ_SAMPLED, 0, 0));
    for (uint32_t event = 0; event < PZ_SIMULATED_EVENTS; event++)
        thread->fast.cursor = pz_put_count(thread->fast.cursor, first_slot + event, counts[event]);
}

void pz_callgrind_record(uint64_t key)
{
    if (!pz_simulated_event_count())
        return;
    uint64_t counts[PZ_SIMULATED_EVENTS] = {0};
    struct pz_thread *thread = pz_attach_thread();
    struct pz_overhead overhead = pz_private_overhead_begin();
    bool found = take_dump(counts);
    if (found && can_take_counts(thread, key))
        put_counts(thread, counts);
    pz_private_overhead_end(overhead);
}
