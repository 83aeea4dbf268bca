/* Reads another process's memory while it runs. Whatever is read may be stale or torn. */
#ifndef PZ_SAMPLER_MEMORY_H
#define PZ_SAMPLER_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns false, with errno set, unless it has read all the bytes. */
bool pz_read_memory(pid_t pid, uint64_t address, void *into, size_t bytes);

/* Reads as far as the memory is mapped, and returns how many bytes that was. */
size_t pz_read_mapped_memory(pid_t pid, uint64_t address, void *into, size_t bytes);

#endif
