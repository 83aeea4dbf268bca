/* Chooses where a process's file goes, lists it, and tidies the directory at the end. */
#include "record/storage/membership.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "format/control.h"
#include "record/base/text.h"
#include "record/storage/attempts.h"
#include "record/storage/directory.h"
#include "record/storage/dropbox.h"
#include "record/storage/file.h"
#include "record/storage/packing.h"
#include "record/storage/properties.h"
#include "record/storage/roster.h"
#include "record/storage/staging.h"
#include "record/storage/ticket.h"
#include "record/storage/warnings.h"

enum { LOCAL_DIRECTORY_TRIES = 3 };

/* Guarded by the lock. */
static struct {
    uint64_t tried_recording; /* that of the last ticket for which a claim was tried */
    bool is_file_local;
    char file_directory[PATH_MAX]; /* unless that is the recording's own */
} membership;

static struct pz_ticket *ticket_for(const struct pz_settings *settings)
{
    return pz_ticket_for(settings->output.text, settings->run_id.text);
}

static const struct pz_ticket *ticket_held(const struct pz_settings *settings)
{
    if (pz_is_in_memory(settings))
        return NULL;
    return pz_ticket_held(settings->output.text, settings->run_id.text);
}

static bool is_directory_ours(const struct pz_settings *settings)
{
    return pz_directory_is_of_run(settings->output.text, settings->run_id.text);
}

bool pz_membership_claim(const struct pz_settings *settings, struct pz_error *error)
{
    if (pz_is_in_memory(settings))
        return true;
    struct pz_ticket *ticket = ticket_for(settings);
    bool is_same_recording = membership.tried_recording == ticket->recording;
    membership.tried_recording = ticket->recording;
    if (!pz_directory_claim(settings->output.text, settings->run_id.text, error))
        return false;
    /* Only the start of a run may pause it, or a worker could undo the removal of the file. */
    bool begins_paused = settings->paused.is_on && !ticket->is_claimed;
    int failure = begins_paused ? pz_control_begin_paused(settings->output.text) : 0;
    if (failure)
        return pz_refuse(error, failure, "cannot write %.900s/" PZ_CONTROL_NAME ": %s",
                         settings->output.text, strerror(failure));
    ticket->is_claimed = 1;
    if (geteuid() == 0 && !(is_same_recording && pz_dropbox_is_held())) {
        pz_dropbox_hold(settings->output.text, ticket);
        pz_roster_keep_open(settings->output.text);
    }
    return true;
}

void pz_membership_before_fork(const struct pz_settings *settings)
{
    if (membership.tried_recording || geteuid() != 0)
        return;
    struct pz_error ignored; /* The first zone meets the same error, and reports it. */
    if (!pz_directory_is_over(settings->output.text))
        pz_membership_claim(settings, &ignored);
}

/* ---- The process's file ---- */

/* Returns 0 or an errno. It tries again on ENOENT, because another process may remove the local
 * directory just as this one has made it. */
static int create_local_file(const struct pz_settings *settings,
                             struct pz_block_buffer *first_block)
{
    int failure = ENOENT;
    for (int tries = 0; failure == ENOENT && tries < LOCAL_DIRECTORY_TRIES; tries++) {
        failure = pz_staging_open(settings, membership.file_directory);
        if (!failure)
            failure = pz_file_create(membership.file_directory, AT_FDCWD, first_block);
    }
    return failure;
}

/* Creates the file in memory, on the local disk or in the recording. Returns 0 or an errno. */
static int create_file(const struct pz_settings *settings, struct pz_block_buffer *first_block)
{
    if (pz_is_in_memory(settings))
        return pz_file_create(NULL, AT_FDCWD, first_block);
    if (*settings->local_dir.text) {
        int failure = create_local_file(settings, first_block);
        membership.is_file_local = !failure;
        if (!failure)
            return 0;
        pz_warn("cannot write in %.800s: %s; writing straight to the recording",
                settings->local_dir.text, strerror(failure));
    }
    return pz_file_create(settings->output.text, AT_FDCWD, first_block);
}

/* Returns false if the process needs no drop box, or cannot use one. */
static bool create_in_dropbox(const struct pz_settings *settings,
                              struct pz_block_buffer *first_block)
{
    const struct pz_ticket *ticket = ticket_held(settings);
    if (!ticket || !faccessat(AT_FDCWD, settings->output.text, W_OK | X_OK, AT_EACCESS))
        return false;
    int fd = pz_dropbox_open(settings->output.text, ticket, membership.file_directory);
    if (fd < 0)
        return false;
    int failure = pz_file_create(membership.file_directory, fd, first_block);
    close(fd);
    return !failure;
}

static bool claim_and_create(struct pz_settings *settings, bool chooses_attempt,
                             struct pz_block_buffer *first_block, struct pz_error *error)
{
    bool has_attempts = !pz_is_in_memory(settings) && !settings->one_attempt.is_on;
    if (chooses_attempt && has_attempts && !pz_attempt_claim(settings, error))
        return false;
    if (!pz_membership_claim(settings, error))
        return false;
    int failure = create_file(settings, first_block);
    if (failure)
        return pz_refuse(error, failure, "cannot create a file in %.900s: %s",
                         settings->output.text, strerror(failure));
    return true;
}

bool pz_membership_create_file(struct pz_settings *settings, bool chooses_attempt,
                               struct pz_block_buffer *first_block, struct pz_error *error)
{
    membership.is_file_local = false;
    if (create_in_dropbox(settings, first_block) ||
        claim_and_create(settings, chooses_attempt, first_block, error))
        return true;
    pz_membership_fail(settings->output.text, settings->run_id.text, error->number);
    return false;
}

bool pz_membership_is_file_local(void) { return membership.is_file_local; }

/* The file says that it is listed only once it is. So a reader never takes it for a stranger, even
 * if the process is killed in between. */
void pz_membership_list_file(const struct pz_settings *settings)
{
    if (pz_is_in_memory(settings))
        return;
    const char *local_directory = membership.is_file_local ? membership.file_directory : NULL;
    if (pz_roster_add_file(settings->output.text, pz_file_name(), local_directory))
        pz_define_property("listed", pz_text_of(pz_file_name()));
}

void pz_membership_fail(const char *directory, const char *run_id, int error)
{
    const struct pz_ticket *ticket = pz_ticket_held(directory, run_id);
    bool is_another_runs = error == EEXIST;
    if (!ticket || is_another_runs || !strcmp(directory, PZ_IN_MEMORY))
        return;
    /* A directory that this run has never had may be anybody's, and is left alone. */
    if (ticket->is_claimed || pz_directory_is_of_run(directory, run_id))
        pz_roster_add_failure(directory, ticket, error);
    else if (ticket->issuer != getpid())
        pz_roster_add_failure(NULL, ticket, error);
}

void pz_membership_take_note(const struct pz_settings *settings)
{
    const struct pz_ticket *ticket = ticket_held(settings);
    if (ticket && pz_roster_has_note(ticket) && is_directory_ours(settings))
        pz_roster_take_note(settings->output.text, ticket);
}

/* ---- Leaving ---- */

void pz_membership_close_file(const struct pz_settings *settings)
{
    /* Once the file is closed, a compactor may take it and remove it. */
    bool is_gone = access(pz_file_path(), F_OK) && errno == ENOENT;
    pz_file_close();
    if (pz_is_in_memory(settings))
        return;
    if (!is_gone) {
        pz_pack_file(AT_FDCWD, pz_file_path());
    } else if (is_directory_ours(settings)) {
        /* The roster may have gone with it, and a later process have begun another. */
        pz_roster_add_file(settings->output.text, pz_file_name(), NULL);
    }
}

bool pz_membership_leave(const struct pz_settings *settings, bool ends_run, struct pz_error *error)
{
    if (pz_is_in_memory(settings))
        return true;
    bool is_gathered = pz_staging_gather(settings, error);
    pz_membership_take_note(settings);
    pz_dropbox_release();
    pz_roster_close();

    const char *directory = settings->output.text;
    const struct pz_ticket *ticket = ticket_held(settings);
    bool is_issuer = ticket && ticket->issuer == getpid();
    if (ticket && geteuid() == 0)
        pz_dropbox_clear(directory, ticket, is_issuer && ends_run);
    if (is_issuer && is_directory_ours(settings))
        pz_pack_directory(directory);
    else if (is_issuer)
        pz_roster_take_note(NULL, ticket);
    pz_ticket_forget();
    membership.tried_recording = 0;
    return is_gathered;
}
