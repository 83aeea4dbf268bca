/* Holds the recording's settings, and opens its file when that is first needed. */
#include "record/threads/recording.h"

#include "record/base/block_buffer.h"
#include "record/base/clock.h"
#include "record/base/generation.h"
#include "record/buffer/names.h"
#include "record/meters/events.h"
#include "record/meters/run_delay.h"
#include "record/meters/zone_cost.h"
#include "record/storage/definitions.h"
#include "record/storage/directory.h"
#include "record/storage/file.h"
#include "record/storage/membership.h"
#include "record/storage/pausing.h"
#include "record/storage/properties.h"
#include "record/storage/space.h"
#include "record/storage/warnings.h"
#include "record/threads/lifetime.h"

/* Guarded by the lock, except that `warm_at_ns` is atomic. A forked child inherits all of it, and
 * so is as warm as its parent. */
static struct {
    uint64_t number;
    int64_t warm_at_ns;    /* 0 if there is no time to skip */
    bool settings_are_new; /* False once a file has been opened with them, as by a parent. */
    bool clock_is_calibrated;
    struct pz_settings settings;
} recording;

const struct pz_settings *pz_recording_settings(void) { return &recording.settings; }
uint64_t pz_recording_number(void) { return recording.number; }

bool pz_recording_is_warm(void)
{
    return !pz_load(&recording.warm_at_ns) ||
           pz_system_monotonic_ns() >= pz_load(&recording.warm_at_ns);
}

bool pz_recording_configure(const struct pz_options *options, struct pz_error *error)
{
    recording.settings_are_new = true;
    pz_pausing_reset();
    return pz_settings_parse(&recording.settings, options, error);
}

bool pz_recording_open_file(struct pz_error *error)
{
    const struct pz_settings *settings = &recording.settings;
    /* A forked child stays in its parent's attempt. */
    bool chooses_attempt = recording.settings_are_new;
    struct pz_block_buffer first_block;
    if (!pz_membership_create_file(&recording.settings, chooses_attempt, &first_block, error))
        return false;

    if (!recording.clock_is_calibrated)
        pz_clock_calibrate();
    recording.clock_is_calibrated = true;
    recording.number++;
    pz_warnings_reset();
    pz_space_open(settings->max_size.bytes);
    pz_definitions_open(first_block);
    pz_define_process(settings);
    pz_membership_list_file(settings);

    /* Planning tries the events out, and this thread's old counters would compete with them. */
    pz_thread_leave();
    pz_events_open(settings, recording.settings_are_new);
    if (pz_recorded_events()->with_defaults)
        pz_run_delay_open();
    if (recording.settings_are_new)
        pz_zone_cost_forget();
    pz_zone_cost_repeat();
    recording.settings_are_new = false;

    pz_define_all_names(settings->only.text);
    pz_pausing_open(settings);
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
        if (pz_directory_is_over(recording.settings.output.text) ||
            pz_pausing_is_released(&recording.settings)) {
            pz_bump_generation(0, PZ_GENERATION_RECORDING);
        } else if (!pz_recording_open_file(&error)) {
            pz_warn("not recording: %s", error.message);
            pz_bump_generation(0, PZ_GENERATION_RECORDING);
        }
    }
    return pz_file_is_open();
}
