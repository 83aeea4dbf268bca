/* Runs the `perfzone` command, for a program that has no Python in it. */
#ifndef PZ_COMMAND_H
#define PZ_COMMAND_H

#include <stdbool.h>

/* Waits for it, and returns whether it was found on the PATH and succeeded. `argument` may be NULL.
 */
bool pz_run_command(const char *subcommand, const char *argument);

/* Removes a directory that holds nothing but a recording. */
void pz_remove_recording(const char *directory);

#endif
