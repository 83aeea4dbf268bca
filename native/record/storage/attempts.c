/* Finds the first directory that no other attempt has. All ranks search in the same order, and so
 * find the same one. cli/support/run_directory.py searches in this way for `perfzone run`. */
#include "record/storage/attempts.h"

#include <errno.h>
#include <stdlib.h>

#include "record/storage/directory.h"
#include "support/enrolment.h"
#include "support/launcher.h"
#include "support/seats.h"
#include "support/text.h"

/* A requeued job finds its own earlier recording, which may have another run id. */
static bool is_requeued(void)
{
    const char *text = secure_getenv("SLURM_RESTART_COUNT");
    uint64_t count;
    return text && pz_parse_number(text, &count) && count > 0;
}

/* A program that sets RANK for itself passes it to all its children, which are no attempts. They
 * have the program's run id, and not one that is made from those variables. */
static bool needs_seat(const struct pz_settings *settings)
{
    struct pz_launcher launcher = pz_find_launcher();
    return !launcher.by_hand || !strcmp(launcher.job, settings->run_id.text);
}

bool pz_attempt_claim(struct pz_settings *settings, struct pz_error *error)
{
    char *directory = settings->output.text;
    size_t first_size = strlen(directory);
    for (unsigned attempt = 1;; attempt++) {
        if (attempt > 1) {
            directory[first_size] = '\0';
            pz_append(directory, sizeof settings->output.text, "/attempt-%u", attempt);
            if (strlen(directory) == sizeof settings->output.text - 1)
                return pz_refuse(error, ENAMETOOLONG, "the recording's path is too long");
        }
        if (pz_directory_claim(directory, settings->run_id.text, error)) {
            if (needs_seat(settings) && !pz_take_seat(directory))
                continue;
            if (attempt > 1)
                pz_enrol_attempt(attempt);
            return true;
        }
        if (error->number != EEXIST || (attempt == 1 && !is_requeued()))
            return false;
    }
}
