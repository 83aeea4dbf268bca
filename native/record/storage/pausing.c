/* Looks at the control file now and then, and notes each switch that the process makes. */
#include "record/storage/pausing.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "format/control.h"
#include "record/base/generation.h"
#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "record/storage/dropbox.h"
#include "record/storage/file.h"
#include "record/storage/membership.h"
#include "record/storage/properties.h"
#include "support/system.h"
#include "support/text.h"

enum { NEVER = -1 };

int64_t pz_pausing_due_ns = INT64_MAX;

/* These two are atomic. */
static void (*on_release)(void);
static bool has_untold_release;

/* Guarded by the lock. A forked child inherits it, and so keeps its parent's state if the control
 * file has gone. */
static struct {
    const struct pz_settings *settings;
    struct pz_control control;
    int64_t interval_ns; /* or NEVER */
    struct stat version; /* of the file when it was last read */
    bool was_slow;       /* The last look took much of the interval. */

    /* What the process's own file has been told. */
    int64_t noted_wall_ns;
    int noted_error;

    char path[PATH_MAX]; /* It is here because the thread may have a tiny stack. */
} pausing;

void pz_private_on_release(void (*callback)(void)) { pz_store(&on_release, callback); }

void pz_pausing_tell_of_release(void)
{
    void (*callback)(void) = pz_load(&on_release);
    if (__atomic_exchange_n(&has_untold_release, false, __ATOMIC_RELAXED) && callback)
        callback();
}

static void set_paused(bool is_paused)
{
    if (is_paused && !(pz_generation & PZ_GENERATION_PAUSED))
        pz_bump_generation(PZ_GENERATION_PAUSED, 0);
    else if (!is_paused && pz_generation & PZ_GENERATION_PAUSED)
        pz_bump_generation(0, PZ_GENERATION_PAUSED);
}

void pz_pausing_reset(void)
{
    pausing.control = (struct pz_control){0};
    pz_store(&pz_pausing_due_ns, INT64_MAX);
    set_paused(false);
}

/* ---- Reading ---- */

static bool is_attached(const struct pz_settings *settings) { return settings->attached.count; }

/* A process that has dropped its privileges may be unable to reach the recording. The drop box that
 * it holds has a link to the file. Returns 0 or an errno. */
static int read_control(const struct pz_settings *settings)
{
    pausing.control.held_byte = settings->attached.count;
    int error = pz_control_read(&pausing.control, AT_FDCWD, settings->output.text);
    int dropbox_fd = error == EACCES || error == ENOENT ? pz_dropbox_descriptor() : -1;
    return dropbox_fd < 0 ? error : pz_control_read(&pausing.control, dropbox_fd, ".");
}

/* This is all that most looks take. It needs no descriptor, of which the program may have none to
 * spare. */
static bool has_changed(void)
{
    struct stat now = {0}, before = pausing.version;
    int dropbox_fd = stat(pausing.path, &now) ? pz_dropbox_descriptor() : -1;
    if (dropbox_fd >= 0)
        fstatat(dropbox_fd, PZ_CONTROL_NAME, &now, 0);
    pausing.version = now;
    return now.st_ino != before.st_ino || now.st_size != before.st_size ||
           memcmp(&now.st_ctim, &before.st_ctim, sizeof now.st_ctim);
}

/* Neither a lock nor a change on another host shows in what stat() gives. */
static bool needs_reading(void)
{
    return pausing.interval_ns != PZ_CONTROL_INTERVAL_NS || is_attached(pausing.settings) ||
           has_changed() || pausing.control.next_wall_ns || pausing.noted_error;
}

/* A failure to read, as for want of a descriptor, says nothing of the hold. */
static bool shows_release(int error)
{
    return (!error || error == ENOENT) && !pausing.control.is_held;
}

bool pz_pausing_is_released(const struct pz_settings *settings)
{
    if (!is_attached(settings) || !shows_release(read_control(settings)))
        return false;
    pz_store(&has_untold_release, true);
    return true;
}

/* ---- Obeying ---- */

static void note_number(const char *key, int64_t number)
{
    char text[24];
    pz_set_text(text, "%" PRId64, number);
    pz_define_property(key, pz_text_of(text));
    pz_definitions_flush();
}

/* `error` is that of the reading. */
static void obey(int error)
{
    if (is_attached(pausing.settings) && shows_release(error)) {
        pausing.control.latest = (struct pz_switch){pz_system_wall_ns(), true};
        pausing.interval_ns = NEVER;
        pz_store(&has_untold_release, true);
    }
    struct pz_switch latest = pausing.control.latest;
    set_paused(latest.pauses);
    if (latest.wall_ns != pausing.noted_wall_ns)
        note_number(latest.pauses ? PZ_PAUSED_KEY : PZ_RESUMED_KEY, latest.wall_ns);
    pausing.noted_wall_ns = latest.wall_ns;

    int failure = error == ENOENT ? 0 : error;
    if (failure != pausing.noted_error)
        note_number("control-error", failure);
    pausing.noted_error = failure;
}

/* The interval counts from the start of the look, so that a thread which was held up in it looks
 * again. If that keeps happening, the disk is slow, and the program must get its turn. */
static void schedule(int64_t looked_ns)
{
    if (pausing.interval_ns == NEVER) {
        pz_store(&pz_pausing_due_ns, INT64_MAX);
        return;
    }
    int64_t now_ns = pz_system_monotonic_ns();
    int64_t wait_ns = looked_ns + pausing.interval_ns - now_ns;
    bool is_slow = wait_ns < pausing.interval_ns / 2;
    if (is_slow && pausing.was_slow)
        wait_ns = pausing.interval_ns;
    pausing.was_slow = is_slow;
    pz_store(&pz_pausing_due_ns, now_ns + pz_control_wait_ns(&pausing.control, wait_ns));
}

void pz_pausing_open(const struct pz_settings *settings)
{
    if (pz_is_in_memory(settings))
        return;
    pausing.settings = settings;
    pausing.version = (struct stat){0};
    pausing.noted_wall_ns = 0;
    pausing.noted_error = 0;
    pz_set_text(pausing.path, "%s/" PZ_CONTROL_NAME, settings->output.text);
    if (is_attached(settings))
        note_number("attached", 1);

    int64_t now_ns = pz_system_monotonic_ns();
    int error = read_control(settings);
    /* --local-dir keeps the program away from a shared disk, unless the run is to be controlled. */
    bool has_local_dir = pz_membership_is_file_local();
    if (has_local_dir && error == ENOENT)
        pausing.interval_ns = NEVER;
    else if (has_local_dir || pz_file_is_buffered())
        pausing.interval_ns = PZ_SHARED_CONTROL_INTERVAL_NS;
    else
        pausing.interval_ns = PZ_CONTROL_INTERVAL_NS;
    obey(error);
    schedule(now_ns);
}

void pz_pausing_follow(void)
{
    int64_t now_ns = pz_system_monotonic_ns();
    if (now_ns < pz_pausing_due_ns)
        return;
    if (pz_file_is_open() && needs_reading())
        obey(read_control(pausing.settings));
    schedule(now_ns);
}
