/* Replaces small finished files with their packed form. A file that cannot be packed, for whatever
 * reason, is left as it is. */
#ifndef PZ_RECORD_PACKING_H
#define PZ_RECORD_PACKING_H

/* The path is relative to `directory_fd`, as for openat(). */
void pz_pack_file(int directory_fd, const char *path);

/* Packs the files of all processes that have ended, however they did. */
void pz_pack_directory(const char *directory);

#endif
