/* Holds the recording's settings, and opens its file when that is first needed. */
#include "record/threads/recording.h"

#include <errno.h>
#include <limits.h>

#include "record/base/block_buffer.h"
#include "record/base/clock.h"
#include "record/base/generation.h"
#include "record/buffer/names.h"
#include "record/meters/events.h"
#include "record/meters/zone_cost.h"
#include "record/storage/attempts.h"
#include "record/storage/definitions.h"
#include "record/storage/directory.h"
#include "record/storage/file.h"
#include "record/storage/properties.h"
#include "record/storage/space.h"
#include "record/storage/staging.h"
#include "record/storage/warnings.h"
#include "record/threads/lifetime.h"

enum { LOCAL_DIRECTORY_TRIES = 3 };

/* Guarded by the lock, except that `warm_at_ns` is atomic. A forked child inherits all of it, and
 * so is as warm as its parent. */
static struct {
    uint64_t number;
    int64_t warm_at_ns;    /* 0 if there is no time to skip */
    bool settings_are_new; /* False once a file has been opened with them, as by a parent. */
    bool clock_is_calibrated;
    struct pz_settings settings;
    char local_directory[PATH_MAX]; /* It is here because the thread may have a tiny stack. */
} recording;

const struct pz_settings *pz_recording_settings(void) { return &recording.settings; }
uint64_t pz_recording_number(void) { return recording.number; }

bool pz_recording_is_warm(void)
{
    return !pz_load(&recording.warm_at_ns) ||
           pz_system_monotonic_ns() >= pz_load(&recording.warm_at_ns);
}

bool pz_recording_claim_output(const struct pz_settings *settings, struct pz_error *error)
{
    if (pz_is_in_memory(settings))
        return true;
    return pz_directory_claim(settings->output.text, settings->run_id.text, error);
}

bool pz_recording_configure(const struct pz_options *options, struct pz_error *error)
{
    recording.settings_are_new = true;
    return pz_settings_parse(&recording.settings, options, error);
}

/* Returns 0 or an errno. It tries again on ENOENT, because another process may remove the local
 * directory just as this one has made it. */
static int create_local_file(struct pz_block_buffer *first_block)
{
    int failure = ENOENT;
    for (int tries = 0; failure == ENOENT && tries < LOCAL_DIRECTORY_TRIES; tries++) {
        failure = pz_staging_open(&recording.settings, recording.local_directory);
        if (!failure)
            failure = pz_file_create(recording.local_directory, first_block);
    }
    return failure;
}

/* Creates the file in memory, on the local disk or in the recording. Returns 0 or an errno. */
static int create_file(struct pz_block_buffer *first_block)
{
    const struct pz_settings *settings = &recording.settings;
    if (pz_is_in_memory(settings))
        return pz_file_create(NULL, first_block);
    if (*settings->local_dir.text) {
        int failure = create_local_file(first_block);
        if (!failure)
            return 0;
        pz_warn("cannot write in %.800s: %s; writing straight to the recording",
                settings->local_dir.text, strerror(failure));
    }
    return pz_file_create(settings->output.text, first_block);
}

bool pz_recording_open_file(struct pz_error *error)
{
    const struct pz_settings *settings = &recording.settings;
    /* A forked child stays in its parent's attempt. */
    bool chooses_attempt = recording.settings_are_new && !pz_is_in_memory(settings);
    if (chooses_attempt && !pz_attempt_claim(&recording.settings, error))
        return false;
    if (!pz_recording_claim_output(settings, error))
        return false;
    struct pz_block_buffer first_block;
    int failure = create_file(&first_block);
    if (failure)
        return pz_refuse(error, failure, "cannot create a file in %.900s: %s",
                         settings->output.text, strerror(failure));

    if (!recording.clock_is_calibrated)
        pz_clock_calibrate();
    recording.clock_is_calibrated = true;
    recording.number++;
    pz_warnings_reset();
    pz_space_open(settings->max_size.bytes);
    pz_definitions_open(first_block);
    pz_define_process(settings);

    /* Planning tries the events out, and this thread's old counters would compete with them. */
    pz_thread_leave();
    pz_events_open(settings, recording.settings_are_new);
    if (recording.settings_are_new)
        pz_zone_cost_forget();
    pz_zone_cost_repeat();
    recording.settings_are_new = false;

    pz_define_all_names(settings->only.text);
    pz_definitions_flush();
    return true;
}

void pz_recording_begin(void)
{
    int64_t skip_ns = recording.settings.skip_start.ns;
    pz_store(&recording.warm_at_ns, skip_ns ? pz_system_monotonic_ns() + skip_ns : 0);
    pz_bump_generation(PZ_GENERATION_RECORDING, 0);
}

bool pz_recording_ensure_file(void)
{
    if (pz_generation & PZ_GENERATION_RECORDING && !pz_file_is_open()) {
        struct pz_error error;
        if (pz_directory_is_over(recording.settings.output.text)) {
            pz_bump_generation(0, PZ_GENERATION_RECORDING);
        } else if (!pz_recording_open_file(&error)) {
            pz_warn("not recording: %s", error.message);
            pz_bump_generation(0, PZ_GENERATION_RECORDING);
        }
    }
    return pz_file_is_open();
}
