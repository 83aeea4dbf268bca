/* Reads the first line of each roster, as the name of the file that it lists ends with a time. */
#include "record/storage/origin.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "format/format.h"
#include "support/system.h"
#include "support/text.h"

enum { MAX_LINE_BYTES = NAME_MAX + 16 };

/* The wall-clock time in a line that starts as "file=HOST-PID-TIME.pzr" does, or else 0. */
static int64_t time_in_line(char *line)
{
    char *suffix = strstr(line, PZ_FILE_SUFFIX);
    if (!suffix || !pz_skip_prefix(line, "file="))
        return 0;
    *suffix = '\0';
    const char *dash = strrchr(line, '-');
    return dash ? strtoll(dash + 1, NULL, 16) : 0;
}

int64_t pz_recording_age_ns(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return 0;
    int64_t first_ns = INT64_MAX;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        char line[MAX_LINE_BYTES];
        if (fnmatch("*" PZ_ROSTER_SUFFIX, entry->d_name, 0) ||
            !pz_read_text(line, sizeof line, "%s/%s", directory, entry->d_name))
            continue;
        int64_t made_ns = time_in_line(line);
        if (made_ns > 0 && made_ns < first_ns)
            first_ns = made_ns;
    }
    closedir(listing);
    int64_t now_ns = pz_system_wall_ns();
    return first_ns < now_ns ? now_ns - first_ns : 0;
}
