/* A file in /proc that is read again and again, and so is held open. Start from {0}.
 *
 * Its descriptor is moved to a high number, out of the program's way. The program may still close
 * it and reuse the number, so it is checked before every use. These functions leave errno alone,
 * and the thread cannot be cancelled in them. */
#ifndef PZ_PROC_FILE_H
#define PZ_PROC_FILE_H

#include <stddef.h>
#include <sys/types.h>

struct pz_proc_file {
    int fd; /* 0 when closed */
    dev_t device;
    ino_t inode;
};

/* Reads the start of the file as a string, and first opens `path` if the file is not open, or no
 * longer is. Returns the string's length, or minus an errno. The read is noted in own_io.h. */
long pz_proc_file_read(struct pz_proc_file *file, const char *path, char *text, size_t size);

/* The same, for a file that is read too seldom to be worth a descriptor. */
long pz_proc_file_read_once(const char *path, char *text, size_t size);

void pz_proc_file_close(struct pz_proc_file *file);

#endif
