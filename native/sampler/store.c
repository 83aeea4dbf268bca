/* Writes a file of samples so that a reader, or a crash, always finds a header and whole sections.
 *
 * The file and the draft of its replacement together stay within `max_bytes`. In eighths of that, a
 * file of 4 is copied into a draft of 2. It may grow by 1 meanwhile, which the draft then gets too.
 */
#include "sampler/store.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "format/format.h"
#include "sampler/sections.h"
#include "support/text.h"

enum { FULL_EIGHTHS = 4, DRAFT_EIGHTHS = 2, MOST_EIGHTHS = 5, COPY_BYTES = 65536 };

/* A try reads all of the process's calls, which is too dear to repeat at once on a full disk. */
enum { POLLS_AFTER_FAILURE = 100 };

static uint64_t eighths(const struct pz_store *store, uint64_t count)
{
    return store->max_bytes / 8 * count;
}

void pz_store_init(struct pz_store *store)
{
    struct pz_samples_identity *identity = &store->header.identity;
    pz_store_checksum(identity, sizeof *identity);
    char host[sizeof identity->host + 1] = "";
    memcpy(host, identity->host, sizeof identity->host);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    pz_set_text(store->path, "%s/%s-%" PRIu64 "-%" PRIx64 PZ_SAMPLES_SUFFIX, store->directory, host,
                identity->pid, (uint64_t)identity->start_wall_ns);
    /* Readers ignore this name, and the recorder knows it for one of the recording's own. */
    strcpy(store->draft_path, store->path);
    store->draft_path[strlen(store->draft_path) - 1] = '~';
    store->fd = store->draft_fd = -1;
}

static void note_failure(struct pz_store *store, int error)
{
    if (error)
        store->header.status.failure = (uint32_t)error;
}

static int write_header(struct pz_samples_header *header, int fd)
{
    pz_store_checksum(&header->status, sizeof header->status);
    pz_store_checksum(&header->notes, sizeof header->notes);
    return pz_write_at(fd, header, sizeof *header, 0);
}

/* The lock tells a reader that the sampler is alive. Returns 0 or an errno. */
static int open_draft(struct pz_store *store)
{
    store->draft_fd = open(store->draft_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (store->draft_fd < 0)
        return errno;
    fcntl(store->draft_fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1});
    return 0;
}

static void discard_draft(struct pz_store *store)
{
    unlink(store->draft_path);
    close(store->draft_fd);
    store->draft_fd = -1;
}

static void *close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

/* Closing a file that has no name frees its blocks, which takes long if there are many. */
static void close_in_background(int fd)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, close_descriptor, (void *)(intptr_t)fd))
        close(fd);
    else
        pthread_detach(thread);
}

/* Makes the draft, which has so many bytes, the file. Returns 0 or an errno. */
static int publish_draft(struct pz_store *store, uint64_t bytes)
{
    struct pz_samples_header header = store->header;
    header.status.bytes = bytes;
    int error = write_header(&header, store->draft_fd);
    if (error)
        return error;
    if (rename(store->draft_path, store->path))
        return errno;
    if (store->fd >= 0)
        close_in_background(store->fd);
    store->fd = store->draft_fd;
    store->draft_fd = -1;
    store->header.status.bytes = bytes;
    return 0;
}

static bool is_directory_ours(const struct pz_store *store)
{
    char manifest[sizeof store->run_id + 8], wanted[sizeof manifest];
    if (!pz_read_text(manifest, sizeof manifest, "%s/" PZ_MANIFEST_NAME, store->directory))
        return false;
    manifest[strcspn(manifest, "\n")] = '\0';
    pz_set_text(wanted, "run=%s", store->run_id);
    return !strcmp(manifest, wanted);
}

bool pz_store_create(struct pz_store *store)
{
    if (store->fd >= 0)
        return true;
    if (!is_directory_ours(store))
        return false;
    int error = open_draft(store);
    if (!error)
        error = publish_draft(store, sizeof store->header);
    note_failure(store, error);
    if (store->draft_fd >= 0) {
        /* Even on a full disk there may be room for an empty file, which tells readers of that. */
        if (!ftruncate(store->draft_fd, 0))
            rename(store->draft_path, store->path);
        discard_draft(store);
    }
    return !error;
}

static void cancel_draft(struct pz_store *store)
{
    if (store->draft_fd < 0)
        return;
    pz_retention_cancel(&store->retention);
    discard_draft(store);
}

void pz_store_close(struct pz_store *store)
{
    cancel_draft(store);
    if (store->fd >= 0)
        close(store->fd);
    store->fd = -1;
}

/* On NFS, fstat() would first send the file's dirty pages to the server, and wait. */
bool pz_store_notice_removal(struct pz_store *store)
{
    if (store->fd < 0 || !access(store->path, F_OK) || errno != ENOENT)
        return false;
    pz_store_close(store);
    return true;
}

bool pz_store_append(struct pz_store *store, const void *section, size_t bytes)
{
    struct pz_samples_status *status = &store->header.status;
    uint64_t most_bytes = eighths(store, MOST_EIGHTHS);
    if (store->draft_fd >= 0) {
        uint64_t room_in_draft = store->max_bytes - most_bytes - store->retention.max_bytes;
        most_bytes = pz_min(most_bytes, store->retention.from_bytes + room_in_draft);
    }
    if (store->max_bytes && status->bytes + bytes > most_bytes) {
        store->is_crowded = true;
        return false;
    }
    int error = pz_write_at(store->fd, section, bytes, status->bytes);
    if (error) {
        note_failure(store, error);
        note_failure(store, ftruncate(store->fd, (off_t)status->bytes) ? errno : 0);
        return false;
    }
    status->bytes += bytes;
    return true;
}

void pz_store_update(struct pz_store *store)
{
    if (store->fd >= 0)
        note_failure(store, write_header(&store->header, store->fd));
}

bool pz_store_is_nearly_full(const struct pz_store *store)
{
    if (!store->max_bytes || store->fd < 0 || store->draft_fd >= 0 || store->polls_to_wait)
        return false;
    uint64_t full_bytes = eighths(store, store->is_crowded ? DRAFT_EIGHTHS : FULL_EIGHTHS);
    return store->header.status.bytes > full_bytes;
}

void pz_store_begin_shrinking(struct pz_store *store, uint32_t generation)
{
    int error = open_draft(store);
    store->retention = (struct pz_retention){
        .from_fd = store->fd,
        .from_bytes = store->header.status.bytes,
        .generation = generation,
        .to_fd = store->draft_fd,
        .max_bytes = eighths(store, DRAFT_EIGHTHS),
        .pid = store->pid,
        .own_pid = (pid_t)store->header.identity.pid,
    };
    if (!error) {
        error = pz_retention_start(&store->retention);
        if (error)
            discard_draft(store);
    }
    note_failure(store, error);
    if (error)
        store->polls_to_wait = POLLS_AFTER_FAILURE;
}

/* Gives the draft the sections that have come since it was begun. Returns 0 or an errno. */
static int complete_draft(struct pz_store *store)
{
    uint64_t from = store->retention.from_bytes, to = store->retention.to_bytes;
    char buffer[COPY_BYTES];
    while (from < store->header.status.bytes) {
        size_t bytes = pz_min(store->header.status.bytes - from, sizeof buffer);
        if (pread(store->fd, buffer, bytes, (off_t)from) != (ssize_t)bytes)
            return EIO;
        int error = pz_write_at(store->draft_fd, buffer, bytes, to);
        if (error)
            return error;
        from += bytes;
        to += bytes;
    }
    store->header.status.has_reached_limit = true;
    store->is_crowded = false;
    return publish_draft(store, to);
}

void pz_store_poll(struct pz_store *store)
{
    if (store->polls_to_wait)
        store->polls_to_wait--;
    if (store->draft_fd < 0 || !pz_retention_poll(&store->retention))
        return;
    int error = store->retention.error ? store->retention.error : complete_draft(store);
    note_failure(store, error);
    if (error) {
        discard_draft(store);
        store->polls_to_wait = POLLS_AFTER_FAILURE;
    }
}

void pz_store_stop_shrinking(struct pz_store *store)
{
    pz_store_poll(store);
    cancel_draft(store);
    store->max_bytes = store->max_bytes / MOST_EIGHTHS * 8;
}
