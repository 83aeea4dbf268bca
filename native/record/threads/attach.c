#include "record/threads/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "record/base/generation.h"
#include "record/base/settings.h"
#include "record/buffer/attrs.h"
#include "record/buffer/chunk.h"
#include "record/buffer/history.h"
#include "record/buffer/names.h"
#include "record/calls/calibration.h"
#include "record/calls/gpu.h"
#include "record/calls/simulator.h"
#include "record/meters/events.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/directory.h"
#include "record/storage/space.h"
#include "record/storage/staging.h"
#include "record/storage/warnings.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/lifetime.h"
#include "record/timing/counting.h"
#include "support/launcher.h"
#include "support/machine.h"
#include "support/text.h"

/* While PZ_GENERATION_RECORDING is set but no file is open, the recording waits for its first zone.
 * So a process that only loads the library, or that forks in order to exec, leaves nothing behind.
 */
static struct pz_settings settings;
static bool settings_are_new; /* and not those that a forked child's parent recorded with */
static uint64_t recordings;
static int64_t warm_at_ns; /* a forked child is as warm as its parent */

static void define_property(const char *key, struct pz_text value)
{
    static char text[4096]; /* as are the other buffers here, for threads with tiny stacks */
    size_t size = (size_t)sprintf(text, "%s=", key);
    value = pz_text_cut(value, sizeof text - size);
    memcpy(text + size, value.bytes, value.size);
    pz_define(PZ_DEFINE_PROPERTY, 0, NULL, (struct pz_text){text, size + value.size});
}

static void define_process(void)
{
    static char text[4000];
    gethostname(text, HOST_NAME_MAX);
    define_property("host", pz_text_of(text));
    define_property("run", pz_text_of(settings.run_id.text));
    define_property("clock", pz_text_of(pz_clock_name()));
    define_property("perfzone", pz_text_of(PZ_VERSION));

    struct pz_machine machine = pz_find_machine();
    define_property("processor", pz_text_of(machine.processor));
    define_property("kernel", pz_text_of(machine.kernel));
    define_property("python", pz_text_of(machine.python));

    struct pz_launcher launcher = pz_find_launcher();
    pz_set_text(text, "%" PRId64 " %" PRId64, launcher.rank, launcher.ranks);
    if (launcher.rank >= 0)
        define_property("rank", pz_text_of(text));
    pz_settings_note_properties(&settings, define_property);

    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        ssize_t size = read(fd, text, sizeof text);
        define_property("command", (struct pz_text){text, (size_t)pz_max(size, 0)});
        close(fd);
    }
}

static bool claim(const struct pz_settings *wanted, struct pz_error *error)
{
    return pz_is_in_memory(wanted) ||
           pz_directory_claim(wanted->output.text, wanted->run_id.text, error);
}

/* Another process may remove the local directory just as this one has made it. */
static int create_file(struct pz_block_buffer *first)
{
    if (pz_is_in_memory(&settings))
        return pz_file_create(NULL, first);
    static char local[PATH_MAX];
    int number = *settings.local_dir.text ? ENOENT : -1;
    for (int tries = 0; number == ENOENT && tries < 3; tries++)
        if (!(number = pz_staging_open(&settings, local)))
            number = pz_file_create(local, first);
    if (number > 0)
        pz_warn("cannot write in %.800s: %s; writing straight to the recording",
                settings.local_dir.text, strerror(number));
    return number ? pz_file_create(settings.output.text, first) : 0;
}

static bool open_file(struct pz_error *error)
{
    static bool calibrated;
    if (!claim(&settings, error))
        return false;
    struct pz_block_buffer first;
    int number = create_file(&first);
    if (number)
        return pz_refuse(error, number, "cannot create a file in %.900s: %s", settings.output.text,
                         strerror(number));
    if (!calibrated)
        pz_clock_calibrate();
    calibrated = true;
    recordings++;
    pz_warnings_reset();
    pz_space_open(settings.max_size.bytes);
    pz_definitions_open(first);
    define_process();
    pz_thread_leave(); /* or its old counters would crowd the trial of the new */
    pz_events_open(&settings, settings_are_new);
    pz_cost_open(settings_are_new);
    settings_are_new = false;
    pz_define_all_names(settings.only.text);
    pz_definitions_flush();
    return true;
}

static bool ensure_file(void)
{
    struct pz_error error;
    if (pz_generation & PZ_GENERATION_RECORDING && !pz_file_is_open()) {
        bool over = pz_directory_is_over(settings.output.text);
        if (over || !open_file(&error)) {
            if (!over)
                pz_warn("not recording: %s", error.message);
            pz_bump_generation(0, PZ_GENERATION_RECORDING);
        }
    }
    return pz_file_is_open();
}

static void announce_start(void)
{
    pz_store(&warm_at_ns,
             settings.skip_start.ns ? pz_system_monotonic_ns() + settings.skip_start.ns : 0);
    pz_bump_generation(PZ_GENERATION_RECORDING, 0);
}

bool pz_recording_is_warm(void)
{
    return !pz_load(&warm_at_ns) || pz_system_monotonic_ns() >= pz_load(&warm_at_ns);
}

void pz_update_fast_path(struct pz_thread *thread)
{
    thread->warming = !pz_recording_is_warm();
    bool plain = thread->generation & PZ_GENERATION_RECORDING &&
                 !(thread->generation & PZ_GENERATION_DISABLED) && !thread->dropping &&
                 !thread->warming && !pz_simulator;
    const struct pz_event_reader *reader = thread->reader;
    bool in_turn = !reader || reader->event_set == reader->wanted_event_set;
    pz_enable_fast_path(thread, plain && in_turn ? thread->generation : 0);
}

static bool catch_up(struct pz_thread *thread)
{
    if (thread->original)
        return false;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    bool recording = ensure_file();
    if (recording && thread->recording != recordings)
        pz_thread_join(thread, recordings);
    if (recording && thread->reader)
        thread->reader->wanted_event_set = pz_events_wanted_set();
    if (recording && pz_attrs_changed(thread) && pz_chunk_reserve(thread, pz_attrs_words()))
        pz_attrs_put(thread, true);
    thread->generation = pz_generation;
    pz_update_fast_path(thread);
    pz_unlock();
    pz_overhead_end(thread, overhead);
    if (recording) {
        pz_calibrate_native(thread);
        pz_cross_thread_ends_collect(thread);
    }
    return recording;
}

struct pz_thread *pz_attach_thread(void)
{
    uint64_t generation = pz_load(&pz_generation);
    struct pz_thread *thread = generation & PZ_GENERATION_RECORDING ? pz_thread_own() : NULL;
    return thread && (thread->generation == generation || catch_up(thread)) ? thread : NULL;
}

static bool with_settings(const struct pz_options *options, struct pz_error *error,
                          bool (*act)(const struct pz_settings *, struct pz_error *))
{
    struct pz_settings *wanted = malloc(sizeof *wanted);
    bool done = wanted ? pz_settings_parse(wanted, options, error) && act(wanted, error)
                       : pz_refuse(error, ENOMEM, "out of memory");
    free(wanted);
    return done;
}

bool pz_private_claim(const struct pz_options *options, struct pz_error *error)
{
    return with_settings(options, error, claim);
}

bool pz_private_gather(const struct pz_options *options, struct pz_error *error)
{
    return with_settings(options, error, pz_staging_gather);
}

static bool take_settings(const struct pz_options *options, struct pz_error *error)
{
    settings_are_new = true;
    return pz_settings_parse(&settings, options, error);
}

bool pz_private_start(const struct pz_options *options, struct pz_error *error)
{
    pz_lock();
    bool started = pz_generation & PZ_GENERATION_RECORDING
                       ? pz_refuse(error, EBUSY, "a recording is already running")
                       : take_settings(options, error) && open_file(error);
    if (started)
        announce_start();
    pz_unlock();
    if (started)
        pz_attach_thread(); /* opening counters takes time: spend it before the first zone */
    return started;
}

bool pz_private_running(const char **directory, const char **run_id)
{
    *directory = settings.output.text;
    *run_id = settings.run_id.text;
    return pz_attach_thread();
}

const char *pz_private_file(void) { return pz_file_path(); }

static void release_all(void)
{
    pz_gpu_close();
    pz_history_close();
    pz_definitions_release();
    pz_space_close();
}

void pz_private_stop(void)
{
    if (pz_is_locking())
        return; /* the file is left as a killed process's */
    pz_thread_end_calibration();
    if (pz_is_writing(pz_this_thread))
        pz_cross_thread_ends_collect(pz_this_thread);
    pz_lock();
    pz_bump_generation(0, PZ_GENERATION_RECORDING);
    if (pz_file_is_open()) {
        pz_gpu_note_losses();
        pz_threads_retire();
        pz_definitions_flush();
        release_all();
        pz_file_close();
        struct pz_error error;
        if (!pz_staging_gather(&settings, &error))
            pz_warn("%s", error.message);
    }
    pz_unlock();
}

void pz_private_note(const char *key, struct pz_text value)
{
    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_lock();
    if (ensure_file())
        define_property(key, value);
    pz_definitions_flush();
    pz_unlock_after(overhead);
}

void pz_private_flush(void)
{
    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_lock();
    if (pz_file_is_open()) {
        pz_gpu_note_losses();
        pz_definitions_flush();
        pz_threads_flush();
    }
    pz_unlock_after(overhead);
}

void pz_private_set_enabled(bool enabled)
{
    pz_lock();
    pz_bump_generation(enabled ? 0 : PZ_GENERATION_DISABLED, enabled ? PZ_GENERATION_DISABLED : 0);
    pz_unlock();
}

bool pz_private_is_enabled(void) { return !(pz_load(&pz_generation) & PZ_GENERATION_DISABLED); }

static void in_forked_child(void)
{
    pz_thread_end_calibration();
    pz_threads_forget_parent();
    release_all();
    pz_file_abandon();
    pz_bump_generation(0, pz_is_in_memory(&settings) ? PZ_GENERATION_RECORDING : 0);
    pz_unlock();
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(pz_lock, pz_unlock, in_forked_child);
    pz_lock();
    pz_simulator_choose();
    pz_unlock();
    if (!pz_environment_asks_for_recording())
        return;
    struct pz_options options = {.rest_from_environment = true};
    struct pz_error error;
    pz_lock();
    if (take_settings(&options, &error)) {
        pz_settings_export(&settings);
        announce_start();
    } else {
        pz_warn("not recording: %s", error.message);
    }
    pz_unlock();
}

__attribute__((destructor)) static void on_exit_of_process(void) { pz_private_stop(); }
