/* Stands in for the file of samples, so that stack_reader.py can see each stack as it is read.
 * It also stands between the reader and the kernel, to count reads, damage them or interrupt one.
 */
#include <string.h>
#include <sys/uio.h>

#include "sampler/writer.h"
#include "support/vector.h"

static struct pz_vector strings, frames;

uint32_t pz_samples_generation(const struct pz_samples_file *file) { return 0; }

pz_string_id pz_samples_string(struct pz_samples_file *file, const void *bytes, size_t size)
{
    pz_vector_push_pointer(&strings, strndup(bytes, size));
    return (pz_string_id)strings.count;
}

pz_string_id pz_samples_path(struct pz_samples_file *file, const char *path)
{
    return pz_samples_string(file, path, strlen(path));
}

pz_stack_id pz_samples_stack(struct pz_samples_file *file, const struct pz_stack_record *frame)
{
    *pz_vector_push(&frames, struct pz_stack_record) = *frame;
    return (pz_stack_id)frames.count;
}

const struct pz_stack_record *frame_of(pz_stack_id id)
{
    return &pz_vector_at(&frames, struct pz_stack_record, id - 1);
}

const char *text_of(pz_string_id id) { return pz_vector_at(&strings, char *, id - 1); }

void forget_frames(void) { frames.count = 0; }

long read_count;
int bytes_per_error;     /* 0 leaves the bytes alone. */
void (*interrupt)(void); /* This is called once, half way through the next read of several parts. */

ssize_t __real_process_vm_readv(pid_t, const struct iovec *, size_t, const struct iovec *, size_t,
                                unsigned long);

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, size_t count,
                                const struct iovec *remote, size_t remote_count,
                                unsigned long flags)
{
    read_count++;
    if (interrupt && count > 1) {
        size_t half = count / 2, rest = count - half;
        ssize_t bytes = __real_process_vm_readv(pid, local, half, remote, half, flags);
        interrupt();
        interrupt = NULL;
        return bytes + __real_process_vm_readv(pid, local + half, rest, remote + half, rest, flags);
    }
    ssize_t bytes = __real_process_vm_readv(pid, local, count, remote, remote_count, flags);
    for (size_t i = 0; bytes_per_error && i < count; i++) {
        size_t at = (size_t)(rand() % bytes_per_error);
        for (; at < local[i].iov_len; at += 1 + (size_t)(rand() % (2 * bytes_per_error)))
            ((char *)local[i].iov_base)[at] = (char)rand();
    }
    return bytes;
}
