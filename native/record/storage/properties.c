/* Finds out what a file is to say of its process, and writes that as properties. */
#include "record/storage/properties.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/base/clock.h"
#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "support/enrolment.h"
#include "support/launcher.h"
#include "support/machine.h"
#include "support/secrets.h"
#include "support/text.h"

/* Guarded by the lock. These are not local variables because the thread may have a tiny stack. */
static struct {
    char property[4096];
    char value[4000];
} scratch;

void pz_define_property(const char *key, struct pz_text value)
{
    size_t prefix_size = (size_t)sprintf(scratch.property, "%s=", key);
    value = pz_text_cut(value, sizeof scratch.property - prefix_size);
    memcpy(scratch.property + prefix_size, value.bytes, value.size);
    struct pz_text property = {scratch.property, prefix_size + value.size};
    pz_define(PZ_DEFINE_PROPERTY, 0, NULL, property);
}

static void define_rank(void)
{
    struct pz_launcher launcher = pz_find_launcher();
    if (launcher.rank < 0)
        return;
    pz_set_text(scratch.value, "%" PRId64 " %" PRId64, launcher.rank, launcher.ranks);
    pz_define_property("rank", pz_text_of(scratch.value));
}

/* Processes in different containers may have the same host and pid. This tells which file of stack
 * samples is whose. */
static void define_pid_namespace(void)
{
    const char *sampler = secure_getenv(PZ_SAMPLER_VARIABLE);
    struct stat status;
    if (!sampler || !*sampler || stat("/proc/self/ns/pid", &status))
        return;
    pz_set_text(scratch.value, "%" PRIu64, (uint64_t)status.st_ino);
    pz_define_property("pid-namespace", pz_text_of(scratch.value));
}

/* After a reboot, the host's monotonic clock and its pids start again. The id is read only once, so
 * that a child which has lost sight of /proc still has it. */
static void define_boot(void)
{
    static char id[PZ_BOOT_ID_BYTES];
    if (*id || pz_read_text(id, sizeof id, PZ_BOOT_ID_PATH))
        pz_define_property("boot", pz_text_of(id));
}

static void define_command(void)
{
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t size = read(fd, scratch.value, sizeof scratch.value);
    close(fd);
    size_t masked_size;
    char *masked = pz_mask_command(scratch.value, (size_t)pz_max(size, 0), &masked_size);
    if (masked)
        pz_define_property("command", (struct pz_text){masked, masked_size});
    free(masked);
}

void pz_define_process(const struct pz_settings *settings)
{
    gethostname(scratch.value, HOST_NAME_MAX);
    pz_define_property("host", pz_text_of(scratch.value));
    pz_define_property("run", pz_text_of(settings->run_id.text));
    pz_define_property("clock", pz_text_of(pz_clock_name()));
    pz_define_property("perfzone", pz_text_of(PZ_VERSION));

    struct pz_machine machine = pz_find_machine();
    pz_define_property("processor", pz_text_of(machine.processor));
    pz_define_property("kernel", pz_text_of(machine.kernel));
    pz_define_property("python", pz_text_of(machine.python));

    define_boot();
    define_rank();
    define_pid_namespace();
    pz_settings_note_properties(settings, pz_define_property);
    define_command();
}
