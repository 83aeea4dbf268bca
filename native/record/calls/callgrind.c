#include "record/calls/callgrind.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "record/base/simulator_config.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/threads/attach.h"
#include "support/text.h"

/* Callgrind's names for what each of those adds up. */
static const char *const terms[PZ_SIMULATED_EVENTS] = {" Ir ", " I1mr D1mr D1mw ",
                                                       " ILmr DLmr DLmw ", " Bcm Bim "};

/* Zeros at the end of the totals are left out. */
static void add_up(char *names, char *totals, uint64_t counts[PZ_SIMULATED_EVENTS])
{
    for (char *rest, *name = strtok_r(names, " \n", &rest); name;
         name = strtok_r(NULL, " \n", &rest)) {
        char word[32];
        uint64_t total = strtoull(totals, &totals, 10);
        pz_set_text(word, " %s ", name);
        for (size_t event = 0; event < PZ_SIMULATED_EVENTS; event++)
            counts[event] += strstr(terms[event], word) ? total : 0;
    }
}

static bool read_dump(const char *path, uint64_t counts[PZ_SIMULATED_EVENTS])
{
    FILE *file = fopen(path, "re");
    char names[256] = "", *line = NULL;
    size_t room = 0;
    bool found = false;
    while (file && !found && getline(&line, &room, file) > 0) {
        if (pz_after(line, "events:"))
            pz_set_text(names, "%s", pz_after(line, "events:"));
        else if ((found = *names && pz_after(line, "totals:")))
            add_up(names, line + strlen("totals:"), counts);
    }
    free(line);
    if (file)
        fclose(file);
    return found;
}

static bool take_dump(uint64_t counts[PZ_SIMULATED_EVENTS])
{
    char pattern[PATH_MAX];
    glob_t dumps;
    pz_set_text(pattern, "%s.%d.*", secure_getenv("_PERFZONE_CALLGRIND"), getpid());
    if (glob(pattern, 0, NULL, &dumps))
        return false;
    bool found = dumps.gl_pathc == 1 && read_dump(*dumps.gl_pathv, counts);
    for (size_t at = 0; at < dumps.gl_pathc; at++)
        unlink(dumps.gl_pathv[at]);
    globfree(&dumps);
    return found;
}

void pz_callgrind_record(uint64_t key)
{
    if (!pz_simulated_event_count())
        return;
    uint64_t counts[PZ_SIMULATED_EVENTS] = {0};
    struct pz_thread *thread = pz_attach_thread();
    struct pz_overhead overhead = pz_private_overhead_begin();
    if (take_dump(counts) && thread && thread->fast.top->id && thread->fast.top->key == key &&
        thread->counting.slot_count && !thread->status.dropping &&
        (thread->fast.cursor < thread->fast.entry.cursor || pz_chunk_renew(thread))) {
        uint32_t slot = thread->counting.slot_count - 1 - PZ_SIMULATED_EVENTS;
        pz_put(thread, pz_short(PZ_SAMPLED, 0, 0));
        for (uint32_t event = 0; event < PZ_SIMULATED_EVENTS; event++)
            thread->fast.cursor = pz_put_count(thread->fast.cursor, slot + event, counts[event]);
    }
    pz_private_overhead_end(overhead);
}
