/* Runs the `perfzone` command, for a program that has no Python in it. */
#ifndef PZ_COMMAND_H
#define PZ_COMMAND_H

#include <stdbool.h>

/* Waits for the command, and returns whether it was found on the PATH and succeeded. `argument` may
 * be NULL. */
bool pz_run_command(const char *subcommand, const char *argument);

/* Removes a directory and the files in it. It must have no subdirectories. */
void pz_remove_directory(const char *directory);

#endif
