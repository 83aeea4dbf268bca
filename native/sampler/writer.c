/* Gathers a process's samples and notes, and writes them out as a section at each flush. */
#include "sampler/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sampler/runs.h"
#include "sampler/store.h"
#include "support/machine.h"
#include "support/secrets.h"
#include "support/system.h"
#include "support/text.h"

enum {
    MAX_STRING_BYTES = 4096,
    MAX_NOTE_BYTES = 1000,
    MAX_COMMAND_BYTES = 4000,

    /* A new generation begins when the strings and stacks take this much memory. */
    MAX_GENERATION_BYTES = 8 << 20,

    /* When the kernel refuses every process, a few files say so as well as thousands would. */
    MAX_FILES_WITHOUT_SAMPLES = 8,
};

struct pz_samples_file {
    struct pz_store store;
    struct pz_encoder encoder;
    struct pz_runs runs;
    bool must_end_runs;
    struct pz_bytes section;

    struct pz_vector notes; /* pointers to KEY=VALUE */
    char *command;
    size_t command_bytes;
    bool has_new_notes;
    bool has_warning;

    int64_t section_from_ns; /* since when the process has been watched for the next section */
    int64_t flushed_ns;
};

/* ---- The process ---- */

static void read_command(struct pz_samples_file *file)
{
    char path[64], command[MAX_COMMAND_BYTES];
    pz_set_text(path, "/proc/%d/cmdline", (int)file->store.pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t size = read(fd, command, sizeof command);
    close(fd);
    if (size > 0)
        file->command = pz_mask_command(command, (size_t)size, &file->command_bytes);
}

static struct pz_samples_identity identify(const struct pz_sampled_process *process)
{
    struct pz_samples_identity identity = {
        .version = PZ_SAMPLES_VERSION,
        .pid = (uint64_t)process->own_pid,
        .start_ns = process->start_ns,
        .start_wall_ns = pz_system_wall_ns(),
    };
    memcpy(identity.magic, PZ_SAMPLES_MAGIC, sizeof identity.magic);
    char text[sizeof identity.host + 1] = "";
    if (process->host)
        pz_set_text(text, "%s", process->host);
    else
        gethostname(text, sizeof text - 1);
    memcpy(identity.host, text, strlen(text));

    struct stat status;
    pz_set_text(text, "/proc/%d/ns/pid", (int)process->pid);
    if (!stat(text, &status))
        identity.pid_namespace = status.st_ino;
    return identity;
}

struct pz_samples_file *pz_samples_open(const struct pz_sampled_process *process)
{
    struct pz_samples_file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    struct pz_store *store = &file->store;
    store->header.identity = identify(process);
    store->header.status.end_ns = process->start_ns;
    store->pid = process->pid;
    store->max_bytes = pz_samples_share(process->max_bytes);
    pz_set_text(store->directory, "%s", process->directory);
    pz_set_text(store->run_id, "%s", process->run_id);
    pz_store_init(store);
    read_command(file);
    pz_samples_note(file, PZ_NOTE_RUN, process->run_id);
    char boot_id[PZ_BOOT_ID_BYTES];
    if (pz_read_text(boot_id, sizeof boot_id, PZ_BOOT_ID_PATH))
        pz_samples_note(file, PZ_NOTE_BOOT, boot_id);
    file->section_from_ns = file->flushed_ns = process->start_ns;
    return file;
}

/* ---- Strings, stacks and samples ---- */

uint32_t pz_samples_generation(const struct pz_samples_file *file)
{
    return file->encoder.generation;
}

pz_string_id pz_samples_string(struct pz_samples_file *file, const void *bytes, size_t size)
{
    struct pz_string_record record = {.bytes = (uint32_t)pz_min(size, MAX_STRING_BYTES)};
    return pz_encoder_string(&file->encoder, bytes, record, false);
}

static int64_t as_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

/* Looks at a file as the process would. Returns false unless it is sure to be what the process
 * loaded, which one that has changed since the process was first watched may not be. */
static bool inspect_file(const struct pz_samples_file *file, const char *path, struct stat *status)
{
    char seen_path[PATH_MAX + 64];
    pz_set_text(seen_path, "/proc/%d/%s%s", (int)file->store.pid, *path == '/' ? "root" : "cwd/",
                path);
    bool is_found = !stat(seen_path, status) || (*path == '/' && !stat(path, status));
    return is_found && S_ISREG(status->st_mode) &&
           as_ns(status->st_ctim) <= file->store.header.identity.start_wall_ns;
}

pz_string_id pz_samples_path(struct pz_samples_file *file, const char *path)
{
    struct pz_string_record record = {.bytes = (uint32_t)strnlen(path, MAX_STRING_BYTES)};
    pz_string_id id = pz_encoder_find_string(&file->encoder, path, record.bytes, true);
    if (id)
        return id;
    struct stat status;
    if (inspect_file(file, path, &status)) {
        record.is_file = true;
        record.file_bytes = status.st_size;
        record.modified_ns = as_ns(status.st_mtim);
    }
    return pz_encoder_string(&file->encoder, path, record, true);
}

pz_stack_id pz_samples_stack(struct pz_samples_file *file, const struct pz_stack_record *frame)
{
    return pz_encoder_stack(&file->encoder, frame);
}

const struct pz_stack_record *pz_samples_frame(const struct pz_samples_file *file, pz_stack_id id)
{
    return pz_encoder_frame(&file->encoder, id);
}

const char *pz_samples_text(const struct pz_samples_file *file, pz_string_id id)
{
    static char text[MAX_STRING_BYTES + 1];
    size_t size;
    const char *bytes = pz_encoder_text(&file->encoder, id, &size);
    memcpy(text, bytes, size);
    text[size] = '\0';
    return text;
}

void pz_samples_add(struct pz_samples_file *file, const struct pz_sample_record *sample,
                    bool is_unchanged)
{
    struct pz_samples_status *status = &file->store.header.status;
    status->taken++;
    status->end_ns = pz_max(status->end_ns, (int64_t)sample->from_ns);
    pz_runs_add(&file->runs, &file->encoder, sample, is_unchanged);
}

void pz_samples_count_torn(struct pz_samples_file *file) { file->store.header.status.torn++; }

/* ---- Notes ---- */

/* Finds or adds the place of a key's note. Returns NULL if memory runs out. */
static char **place_of_note(struct pz_samples_file *file, const char *key)
{
    size_t size = strlen(key);
    for (size_t at = 0; at < file->notes.count; at++) {
        char **note = &pz_vector_at(&file->notes, char *, at);
        if (*note && !strncmp(*note, key, size) && (*note)[size] == '=')
            return note;
    }
    if (!pz_vector_push_pointer(&file->notes, NULL))
        return NULL;
    return &pz_vector_at(&file->notes, char *, file->notes.count - 1);
}

void pz_samples_note(struct pz_samples_file *file, const char *key, const char *value)
{
    /* Threads may come and go without end, so their names are in the sections. */
    const char *tid_text = pz_skip_prefix(key, PZ_NOTE_THREAD);
    uint64_t tid;
    if (tid_text && pz_parse_number(tid_text, &tid)) {
        pz_string_id name = pz_samples_string(file, value, strlen(value));
        pz_encoder_name_thread(&file->encoder, (uint32_t)tid, name);
        return;
    }
    char text[MAX_NOTE_BYTES];
    pz_set_text(text, "%s=%s", key, value);
    char **note = place_of_note(file, key);
    if (!note || (*note && !strcmp(*note, text)))
        return;
    free(*note);
    *note = strdup(text);
    file->has_new_notes = true;
    if (!strcmp(key, PZ_NOTE_REFUSAL) || pz_skip_prefix(key, PZ_NOTE_WARNING))
        file->has_warning = true;
}

/* The command comes last, so that it is what is cut short if there is too little room. */
static void lay_out_notes(struct pz_samples_file *file)
{
    struct pz_samples_notes *notes = &file->store.header.notes;
    const size_t room = sizeof notes->text;
    *notes = (struct pz_samples_notes){0};
    size_t used = 0;
    for (size_t at = 0; at < file->notes.count && used < room; at++) {
        const char *note = pz_vector_at(&file->notes, char *, at);
        if (note)
            used += (size_t)snprintf(notes->text + used, room - used, "%s", note) + 1;
    }
    for (size_t at = 0; file->command && at < file->command_bytes && used < room;) {
        size_t size = strnlen(file->command + at, file->command_bytes - at);
        int wanted = snprintf(notes->text + used, room - used, PZ_NOTE_ARGUMENT "=%.*s", (int)size,
                              file->command + at);
        used += (size_t)wanted + 1;
        at += size + 1;
    }
    file->has_new_notes = false;
}

/* ---- Flushing ---- */

static bool create_if_needed(struct pz_samples_file *file)
{
    static int files_without_samples;
    struct pz_store *store = &file->store;
    if (store->fd >= 0 || store->header.status.taken)
        return pz_store_create(store);
    bool has_news = file->has_warning || store->header.status.torn;
    if (!has_news || files_without_samples >= MAX_FILES_WITHOUT_SAMPLES || !pz_store_create(store))
        return false;
    files_without_samples++;
    return true;
}

static uint64_t count_waiting_samples(const struct pz_encoder *encoder)
{
    uint64_t count = 0;
    for (size_t at = 0; at < encoder->samples.count; at++)
        count += pz_vector_at(&encoder->samples, struct pz_sample_record, at).count;
    return count;
}

/* Forgets every id, and whatever is waiting to be written. */
static void drop_generation(struct pz_samples_file *file, int64_t now_ns)
{
    pz_runs_end_all(&file->runs, &file->encoder);
    file->store.header.status.lost += count_waiting_samples(&file->encoder);
    pz_encoder_clear(&file->encoder);
    file->section_from_ns = now_ns;
}

static void write_section(struct pz_samples_file *file, int64_t now_ns, int64_t complete_ns)
{
    struct pz_section_header times = {
        .from_ns = file->section_from_ns, .to_ns = now_ns, .complete_ns = complete_ns};
    if (file->runs.lost) {
        file->store.header.status.lost += file->runs.lost;
        file->runs.lost = 0;
        times.from_ns = now_ns;
    }
    uint64_t samples = count_waiting_samples(&file->encoder);
    pz_encoder_finish_section(&file->encoder, times, &file->section);
    file->section_from_ns = now_ns;
    if (file->section.failed ||
        !pz_store_append(&file->store, file->section.held.items, file->section.held.count)) {
        /* Later sections would depend on this one's strings and stacks. */
        file->store.header.status.lost += samples;
        drop_generation(file, now_ns);
    }
}

/* Writes what is due, or with `is_whole` everything. */
static void write_out(struct pz_samples_file *file, int64_t now_ns, bool is_whole)
{
    int64_t complete_ns = now_ns;
    if (is_whole)
        pz_runs_end_all(&file->runs, &file->encoder);
    else
        complete_ns = pz_runs_end_due(&file->runs, &file->encoder, now_ns);
    file->flushed_ns = now_ns;
    if (file->has_new_notes)
        lay_out_notes(file);

    bool has_samples = file->encoder.samples.count > 0;
    if (!create_if_needed(file)) {
        if (has_samples)
            drop_generation(file, now_ns);
        return;
    }
    /* A process that gave no sample at all, as when the kernel refuses, has not been watched. */
    if (has_samples || (is_whole && file->store.header.status.taken))
        write_section(file, now_ns, complete_ns);
    pz_store_update(&file->store);
}

void pz_samples_flush(struct pz_samples_file *file, int64_t now_ns)
{
    now_ns = pz_max(now_ns, file->flushed_ns);
    struct pz_store *store = &file->store;
    if (pz_store_notice_removal(store))
        drop_generation(file, now_ns);
    pz_store_poll(store);
    store->header.status.end_ns = pz_max(store->header.status.end_ns, now_ns);

    uint32_t generation = file->encoder.generation;
    bool must_shrink = pz_store_is_nearly_full(store);
    bool ends_generation = must_shrink || pz_encoder_bytes(&file->encoder) > MAX_GENERATION_BYTES;
    write_out(file, now_ns, ends_generation || file->must_end_runs);
    file->must_end_runs = false;
    if (ends_generation)
        drop_generation(file, now_ns);
    if (must_shrink)
        pz_store_begin_shrinking(store, generation);
}

void pz_samples_end_runs(struct pz_samples_file *file) { file->must_end_runs = true; }

void pz_samples_skip(struct pz_samples_file *file, int64_t now_ns)
{
    if (file->section_from_ns < file->flushed_ns || file->runs.open.count)
        write_out(file, file->flushed_ns, true);
    file->section_from_ns = file->flushed_ns = now_ns;
}

void pz_samples_close(struct pz_samples_file *file, int64_t now_ns)
{
    if (pz_store_notice_removal(&file->store))
        drop_generation(file, now_ns);
    pz_store_stop_shrinking(&file->store);
    write_out(file, pz_max(now_ns, file->flushed_ns), true);
    file->store.header.status.is_closed = true;
    pz_store_update(&file->store);
    pz_store_close(&file->store);

    pz_encoder_clear(&file->encoder);
    pz_vector_free(&file->section.held);
    for (size_t at = 0; at < file->notes.count; at++)
        free(pz_vector_at(&file->notes, char *, at));
    pz_vector_free(&file->notes);
    free(file->command);
    free(file);
}
