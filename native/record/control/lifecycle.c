/* Starts and stops the recording: when the program asks, and as the process loads the library,
 * forks and exits. private.h declares the functions. */

#include <errno.h>
#include <pthread.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/settings.h"
#include "record/base/thread.h"
#include "record/buffer/history.h"
#include "record/calls/calibration.h"
#include "record/calls/gpu.h"
#include "record/calls/simulator.h"
#include "record/control/placement.h"
#include "record/control/sampling.h"
#include "record/meters/overhead.h"
#include "record/meters/polling.h"
#include "record/meters/run_delay.h"
#include "record/storage/definitions.h"
#include "record/storage/directory.h"
#include "record/storage/file.h"
#include "record/storage/membership.h"
#include "record/storage/properties.h"
#include "record/storage/space.h"
#include "record/storage/ticket.h"
#include "record/storage/warnings.h"
#include "record/threads/attach.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/lifetime.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/recording.h"
#include "record/threads/roaming.h"

/* ---- Work on a recording's directory, without recording ---- */

/* Parses the options and passes them to `action`. Settings are too large for a small stack. */
static bool with_settings(const struct pz_options *options, struct pz_error *error,
                          bool (*action)(const struct pz_settings *, struct pz_error *))
{
    struct pz_settings *settings = malloc(sizeof *settings);
    if (!settings)
        return pz_refuse(error, ENOMEM, "out of memory");
    bool done = pz_settings_parse(settings, options, error);
    if (done) {
        pz_lock();
        done = action(settings, error);
        pz_unlock();
    }
    free(settings);
    return done;
}

/* Whether this process has ever prepared a recording for another. Guarded by the lock. */
static bool has_claimed;

/* A process that is recording keeps its ticket, and only reserves the directory. */
static bool claim(const struct pz_settings *settings, struct pz_error *error)
{
    has_claimed = true;
    if (!(pz_generation & PZ_GENERATION_RECORDING))
        return pz_membership_claim(settings, error);
    if (pz_is_in_memory(settings))
        return true;
    return pz_directory_claim(settings->output.text, settings->run_id.text, error);
}

/* A daemon may outlive the command that started it, and go on recording. */
static bool gather(const struct pz_settings *settings, struct pz_error *error)
{
    return pz_membership_leave(settings, false, error);
}

bool pz_private_claim(const struct pz_options *options, struct pz_error *error)
{
    return with_settings(options, error, claim);
}

bool pz_private_gather(const struct pz_options *options, struct pz_error *error)
{
    return with_settings(options, error, gather);
}

const char *pz_private_ticket(void)
{
    pz_lock();
    const char *text = pz_ticket_text();
    pz_unlock();
    return text;
}

/* ---- Starting and stopping ---- */

/* Who started the recording that has yet to be left. Guarded by the lock. */
static enum { NOBODY, ENVIRONMENT, PROGRAM } starter;

/* A recording that the environment started has no end but the exit of its last process. */
static void leave_directory(void)
{
    struct pz_error error;
    if (starter && !pz_membership_leave(pz_recording_settings(), starter == PROGRAM, &error))
        pz_warn("%s", error.message);
    starter = NOBODY;
}

static bool start_locked(const struct pz_options *options, struct pz_error *error)
{
    if (pz_generation & PZ_GENERATION_RECORDING)
        return pz_refuse(error, EBUSY, "a recording is already running");
    leave_directory();
    if (!pz_recording_configure(options, error))
        return false;
    starter = PROGRAM;
    if (!pz_recording_open_file(error)) {
        leave_directory();
        return false;
    }
    pz_recording_begin();
    return true;
}

bool pz_private_start(const struct pz_options *options, struct pz_error *error)
{
    pz_lock();
    bool started = start_locked(options, error);
    pz_unlock();
    /* Opening the thread's counters takes time, which is best spent before the first zone. */
    if (started)
        pz_attach_thread();
    return started;
}

/* Frees what the process as a whole keeps for one file. */
static void release_file_state(void)
{
    pz_gpu_close();
    pz_roaming_close();
    pz_history_close();
    pz_run_delay_close();
    pz_definitions_release();
    pz_space_close();
}

static void finish_file(void)
{
    pz_gpu_note_losses();
    pz_threads_retire();
    pz_definitions_flush();
    release_file_state();
    /* A write that failed has given its own warning. */
    bool is_lost_unnoticed = !pz_file_failure() && pz_file_is_removed();
    pz_membership_close_file(pz_recording_settings());
    if (is_lost_unnoticed)
        pz_warn("the calls in %.800s are lost: it was removed during the run", pz_file_path());
}

void pz_private_stop(void)
{
    /* A signal handler has interrupted the recorder. The file is left as a killed process's is. */
    if (pz_is_locking())
        return;
    pz_thread_end_calibration();
    if (pz_is_writing(pz_this_thread))
        pz_cross_thread_ends_collect(pz_this_thread);
    pz_nvtx_pop_all(pz_this_thread);
    pz_polling_finish(pz_this_thread);
    pz_lock();
    pz_bump_generation(0, PZ_GENERATION_RECORDING);
    if (pz_file_is_open())
        finish_file();
    leave_directory();
    pz_unlock();
}

/* ---- While it runs ---- */

bool pz_private_running(const char **directory, const char **run_id)
{
    const struct pz_settings *settings = pz_recording_settings();
    *directory = settings->output.text;
    *run_id = settings->run_id.text;
    return pz_attach_thread() != NULL;
}

const char *pz_private_file(void) { return pz_file_path(); }

void pz_private_note(const char *key, struct pz_text value)
{
    struct pz_overhead overhead = pz_lock_as_overhead();
    if (pz_recording_ensure_file())
        pz_define_property(key, value);
    pz_definitions_flush();
    pz_unlock_as_overhead(overhead);
}

void pz_private_flush(void)
{
    struct pz_overhead overhead = pz_lock_as_overhead();
    if (pz_file_is_open()) {
        pz_gpu_note_losses();
        pz_definitions_flush();
        pz_threads_flush();
        pz_membership_take_note(pz_recording_settings());
    }
    pz_unlock_as_overhead(overhead);
}

void pz_private_set_enabled(bool enabled)
{
    pz_lock();
    if (enabled)
        pz_bump_generation(0, PZ_GENERATION_DISABLED);
    else
        pz_bump_generation(PZ_GENERATION_DISABLED, 0);
    pz_unlock();
}

bool pz_private_is_enabled(void) { return !(pz_load(&pz_generation) & PZ_GENERATION_DISABLED); }

bool pz_private_is_paused(void)
{
    if (!(pz_load(&pz_generation) & PZ_GENERATION_PAUSED))
        return false;
    struct pz_thread *thread = pz_attach_thread();
    if (thread && pz_pause_may_be_over(thread))
        thread = pz_attach_after_look(thread);
    return thread && pz_is_paused(thread);
}

/* ---- Fork, load and exit ---- */

static void before_fork(void)
{
    pz_lock();
    if (pz_generation & PZ_GENERATION_RECORDING)
        pz_membership_before_fork(pz_recording_settings());
}

/* The parent took the lock before it forked. The child lets go of the parent's file, and opens its
 * own at its first zone. A recording in memory is not carried over. */
static void in_forked_child(void)
{
    pz_thread_end_calibration();
    pz_threads_forget_parent();
    release_file_state();
    pz_file_abandon();
    pz_bump_generation(0, pz_is_in_memory(pz_recording_settings()) ? PZ_GENERATION_RECORDING : 0);
    pz_unlock();
}

/* Starts a recording that has no file until its first zone. */
static void start_from_environment(void)
{
    struct pz_options options = {.rest_from_environment = true};
    struct pz_error error;
    pz_lock();
    const struct pz_settings *settings = pz_recording_settings();
    if (pz_recording_configure(&options, &error)) {
        starter = ENVIRONMENT;
        pz_settings_export(settings);
        pz_ticket_export(settings->output.text, settings->run_id.text);
        pz_recording_begin();
    } else {
        pz_warn("not recording: %s", error.message);
        const char *run_id = secure_getenv("PERFZONE_RUN_ID");
        if (run_id)
            pz_membership_fail(secure_getenv("PERFZONE_OUTPUT"), run_id, error.number);
    }
    pz_unlock();
}

__attribute__((constructor)) static void on_load(void)
{
    pz_attach_set_calibration(pz_calibrate_native);
    pthread_atfork(before_fork, pz_unlock, in_forked_child);
    pz_lock();
    pz_simulator_choose();
    pz_unlock();
    if (pz_environment_asks_for_recording()) {
        pz_move_to_first_cpu();
        start_from_environment();
    }
    pz_sampling_load();
}

/* A program may start a recording at any time, so this is known only at its end. */
static void warn_if_nothing_was_sent(void)
{
    if (!pz_environment_asks_for_nvtx() || pz_is_locking())
        return;
    pz_lock();
    if (!has_claimed && !*pz_recording_settings()->output.text)
        pz_warn("PERFZONE_NVTX sends the zones of a recording, and there was none; also set "
                "PERFZONE_OUTPUT to a new directory");
    pz_unlock();
}

__attribute__((destructor)) static void on_exit_of_process(void)
{
    /* An NVTX tool was loaded after this library, so it is gone, and must get no pops. */
    if (pz_this_thread->stack.sent)
        pz_this_thread->stack.sent = 0;
    pz_private_stop();
    warn_if_nothing_was_sent();
}
