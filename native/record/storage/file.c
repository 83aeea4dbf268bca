/* Creates the process's file, and writes and maps its blocks without ever harming the program: a
 * full disk or a closed descriptor is an error to report, and not a signal. */
#include "record/storage/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"
#include "record/base/descriptor.h"
#include "record/base/simulator_markers.h"
#include "support/own_io.h"
#include "support/portability.h"
#include "support/system.h"

/* The file is read and written only at given offsets, which leaves its descriptor's own offset free
 * to be a mark. No file of the program's is likely to be at this one. */
enum { MARKED_OFFSET = 0x707a7231 };

/* Guarded by the lock. */
static struct {
    /* Block 0 of one recording after another. It is never unmapped, because a thread may count a
     * dropped call in it without the lock. */
    struct pz_file_header *header;
    bool open;
    bool buffered;
    bool in_memory;
    struct pz_descriptor descriptor;
    char path[PATH_MAX];
    char draft_path[PATH_MAX]; /* It is here because the thread may have a tiny stack. */
} file;

bool pz_file_is_open(void) { return file.open; }
bool pz_file_is_buffered(void) { return file.buffered; }
bool pz_file_is_in_memory(void) { return file.in_memory; }
uint64_t pz_file_serial(void) { return (uint64_t)file.header->start_ns; }
int pz_file_failure(void) { return (int)file.header->running.failure; }
uint32_t pz_file_blocks(void) { return file.header->running.blocks; }
void pz_file_set_copies(uint64_t copies) { pz_release(&file.header->running.copies, copies); }
const char *pz_file_path(void) { return file.path; }
const char *pz_file_name(void) { return strrchr(file.path, '/') + 1; }

struct pz_file_progress pz_file_progress(void)
{
    const struct pz_file_progress *running = &file.header->running;
    return (struct pz_file_progress){.dropped = pz_load(&running->dropped),
                                     .blocks = running->blocks,
                                     .failure = running->failure,
                                     .copies = running->copies,
                                     .definitions = running->definitions};
}

void pz_file_count_definition(void)
{
    pz_release(&file.header->running.definitions, file.header->running.definitions + 1);
}

void pz_file_count_drop(void)
{
    __atomic_fetch_add(&file.header->running.dropped, 1, __ATOMIC_RELAXED);
}

bool pz_file_is_removed(void)
{
    struct stat status;
    return !file.in_memory &&
           pz_descriptor_matches(&file.descriptor, file.descriptor.fd, &status) && !status.st_nlink;
}

/* Makes `fd` the file's descriptor. It also takes the file lock that tells a reader, until the
 * process is gone, that it is still writing. */
static void adopt(int fd)
{
    pz_descriptor_keep(&file.descriptor, fd);
    lseek(file.descriptor.fd, MARKED_OFFSET, SEEK_SET);
    fcntl(file.descriptor.fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1});
}

/* The program may have closed our descriptor, and even opened a file of its own under that number.
 * This opens ours again if so. Returns 0 or an errno, which is ENOENT if the file was removed. */
static int check_descriptor(void)
{
    /* On NFS, fstat() first sends all of the file's dirty pages to the server, and waits. */
    if (file.buffered && lseek(file.descriptor.fd, 0, SEEK_CUR) == MARKED_OFFSET)
        return 0;
    struct stat status;
    if (!pz_descriptor_matches(&file.descriptor, file.descriptor.fd, &status)) {
        int fd = open(file.path, O_RDWR | O_CLOEXEC);
        if (fd < 0)
            return errno;
        if (!pz_descriptor_matches(&file.descriptor, fd, &status)) {
            close(fd);
            return ENOENT;
        }
        adopt(fd);
    }
    return status.st_nlink || file.in_memory ? 0 : ENOENT;
}

/* Returns 0 or an errno. */
static int write_block(const void *words, uint32_t block)
{
    off_t offset = (off_t)block * PZ_BLOCK_BYTES;
    /* Asking first avoids SIGXFSZ, which would kill the program. */
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)offset + PZ_BLOCK_BYTES > limit.rlim_cur)
        return EFBIG;
    int error = check_descriptor();
    if (error)
        return error;
    for (ssize_t done = 0; done < PZ_BLOCK_BYTES;) {
        size_t size = (size_t)(PZ_BLOCK_BYTES - done);
        uint64_t noted = pz_own_write_begin(size);
        ssize_t written =
            pwrite(file.descriptor.fd, (const char *)words + done, size, offset + done);
        pz_own_write_end(size, written < 0 ? -errno : written, noted);
        if (written > 0)
            done += written;
        else if (written == 0)
            return ENOSPC;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* Keeps the first errno that is not 0 in the header, which ends the writing of new blocks. */
static void note_failure(int error)
{
    if (!file.header->running.failure)
        file.header->running.failure = (uint32_t)error;
}

bool pz_file_write(const uint64_t *words, uint32_t block)
{
    if (pz_file_failure())
        return false;
    int error = write_block(words, block);
    note_failure(error);
    if (error)
        return false;
    if (block == file.header->running.blocks)
        file.header->running.blocks++;
    return true;
}

bool pz_file_read(uint64_t *words, uint32_t block)
{
    int error = check_descriptor();
    note_failure(error);
    if (error)
        return false;
    return pz_own_pread(file.descriptor.fd, words, PZ_BLOCK_BYTES, (off_t)block * PZ_BLOCK_BYTES) ==
           PZ_BLOCK_BYTES;
}

void pz_file_flush(const struct pz_block_buffer *buffer)
{
    if (file.buffered)
        note_failure(write_block(buffer->words, buffer->number));
}

static void *map_private_block(void)
{
    void *words =
        mmap(NULL, PZ_BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return words == MAP_FAILED ? NULL : words;
}

/* Replaces private memory with a mapping of the block that it has just been written to. If that
 * fails, the address still holds private memory, now zeroed. */
static bool map_over(void *words, uint32_t block)
{
    if (mmap(words, PZ_BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             file.descriptor.fd, (off_t)block * PZ_BLOCK_BYTES) != MAP_FAILED)
        return true;
    pz_system_replace_mapping(words, PZ_BLOCK_BYTES);
    return false;
}

/* Takes a block's page faults now, so that they do not come inside somebody's zone. */
static bool fault_in(uint64_t *words)
{
    /* MADV_POPULATE_WRITE, from Linux 5.14, gives an error where a store would give SIGBUS. */
    enum { POPULATE_WRITE = 23, PAGE_WORDS = 4096 / sizeof *words };
    if (!madvise(words, PZ_BLOCK_BYTES, POPULATE_WRITE))
        return true;
    if (errno != EINVAL && errno != ENOSYS && errno != EPERM)
        return false;
    for (volatile uint64_t *word = words; word < words + PZ_BLOCK_WORDS; word += PAGE_WORDS)
        *word = *word;
    return true;
}

/* Makes memory that has just been written to that block ready for stores. Sets errno on failure. */
static bool prepare_for_stores(uint64_t *words, uint32_t block)
{
    if (!file.buffered && !map_over(words, block))
        return false;
    return fault_in(words);
}

bool pz_file_map(struct pz_block_buffer *buffer, uint32_t block)
{
    *buffer = (struct pz_block_buffer){map_private_block(), block};
    if (!buffer->words) {
        note_failure(ENOMEM);
        return false;
    }
    if (pz_file_write(buffer->words, block)) {
        if (prepare_for_stores(buffer->words, block))
            return true;
        note_failure(errno == EFAULT ? ENOSPC : errno);
    }
    pz_block_buffer_release(buffer);
    return false;
}

void pz_block_buffer_release(struct pz_block_buffer *buffer)
{
    if (buffer->words)
        munmap(buffer->words, PZ_BLOCK_BYTES);
    buffer->words = NULL;
}

/* Without this, Btrfs needs new space whenever a page that it has written back is stored to
 * again. */
static void forbid_copy_on_write(int fd)
{
    long flags = 0;
    if (!pz_ioctl(fd, FS_IOC_GETFLAGS, &flags)) {
        flags |= FS_NOCOW_FL;
        pz_ioctl(fd, FS_IOC_SETFLAGS, &flags);
    }
}

static void fill_header(void)
{
    struct pz_file_header *header = file.header;
    pz_system_replace_mapping(header, PZ_BLOCK_BYTES);
    memcpy(header->magic, PZ_FILE_MAGIC, sizeof header->magic);
    header->version = PZ_FORMAT_VERSION;
    header->flags = file.buffered ? PZ_FILE_BUFFERED : 0;
    header->pid = (uint64_t)getpid();
    header->start_ns = pz_system_monotonic_ns();
    header->start_wall_ns = pz_system_wall_ns();
    header->checksum = pz_header_checksum(header);
}

static bool should_buffer(void)
{
    const char *mode = getenv("PERFZONE_WRITE");
    /* On a network file system, a store to a mapped page can wait for a server, or raise SIGBUS if
     * that fails. Valgrind 3.19 fails an assertion when a mapping of the file is replaced. */
    bool cannot_map = pz_is_remote(file.descriptor.fd) || pz_valgrind(PZ_VALGRIND_IS_RUNNING, NULL);
    if (mode && *mode && !file.in_memory)
        return !strcmp(mode, "buffered");
    return cannot_map;
}

static bool write_header(void)
{
    fill_header();
    return pz_file_write((uint64_t *)file.header, 0);
}

/* Writes block 0, and falls back on buffering if it cannot be mapped. Returns 0 or an errno. */
static int write_first_block(void)
{
    file.buffered = should_buffer();
    if (!write_header())
        return pz_file_failure();
    if (!file.buffered && !prepare_for_stores((uint64_t *)file.header, 0)) {
        file.buffered = true;
        if (!write_header())
            return pz_file_failure();
    }
    file.header->running.blocks = 1;
    return 0;
}

/* Names the file after the host, the process and the time. Returns 0 or an errno. */
static int choose_path(char *path, const char *directory)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    int size = snprintf(path, PATH_MAX, "%s/%s-%d-%" PRIx64 PZ_FILE_SUFFIX, directory, host,
                        (int)getpid(), (uint64_t)pz_system_wall_ns());
    return size < PATH_MAX ? 0 : ENAMETOOLONG;
}

/* Takes the result of opening a new file, which may be a failure. Returns 0 or an errno. */
static int begin_file(int fd)
{
    if (fd < 0)
        return errno;
    forbid_copy_on_write(fd);
    adopt(fd);
    file.open = true;
    return write_first_block();
}

/* The file starts under a name that readers ignore. So whenever the process dies, they never find
 * one without a header. */
static int create_in(const char *directory, int dropbox_fd)
{
    int error = choose_path(file.path, directory);
    if (error)
        return error;
    bool is_in_dropbox = dropbox_fd != AT_FDCWD;
    const char *path = is_in_dropbox ? pz_file_name() : file.path;
    char *draft = file.draft_path;
    strcpy(draft, path);
    draft[strlen(draft) - 1] = '~';
    /* A server may clear its workers' umask, which must not open root's recording to everybody. */
    mode_t mode = is_in_dropbox ? 0644 : 0666;
    error = begin_file(openat(dropbox_fd, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!error && renameat(dropbox_fd, draft, dropbox_fd, path))
        error = errno;
    if (error && file.open)
        unlinkat(dropbox_fd, draft, 0);
    return error;
}

static int create_in_memory(void)
{
    int error = begin_file(memfd_create("perfzone", MFD_CLOEXEC));
    sprintf(file.path, "/proc/self/fd/%d", file.descriptor.fd);
    return error;
}

int pz_file_create(const char *directory, int dropbox_fd, struct pz_block_buffer *first_block)
{
    if (!file.header)
        file.header = map_private_block();
    if (!file.header)
        return ENOMEM;
    file.in_memory = !directory;
    int error = directory ? create_in(directory, dropbox_fd) : create_in_memory();
    if (error)
        pz_file_abandon();
    *first_block = (struct pz_block_buffer){(uint64_t *)file.header, 0};
    return error;
}

void pz_file_close(void)
{
    struct pz_file_header *header = file.header;
    struct pz_file_header closed = {.stop_ns = pz_system_monotonic_ns(),
                                    .final = pz_file_progress()};
    /* The stop time says that the file is complete, so it is stored last. */
    header->final = closed.final;
    header->final_checksum = pz_final_checksum(&closed);
    pz_release(&header->stop_ns, closed.stop_ns);
    pz_file_flush(&(struct pz_block_buffer){(uint64_t *)header, 0});
    pz_file_abandon();
}

void pz_file_abandon(void)
{
    if (!file.open)
        return;
    pz_system_replace_mapping(file.header, PZ_BLOCK_BYTES);
    pz_descriptor_close(&file.descriptor);
    file.open = false;
}
