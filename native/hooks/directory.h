/* Removes the temporary directories of the hooks. */
#ifndef PZ_HOOKS_DIRECTORY_H
#define PZ_HOOKS_DIRECTORY_H

/* Removes a directory and the files in it. It must have no subdirectories. */
void pz_remove_directory(const char *directory);

#endif
