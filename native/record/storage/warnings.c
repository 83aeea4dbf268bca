/* Writes warnings to the file and to standard error, and leaves out those that are repeats. */
#include "record/storage/warnings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/checksum.h"
#include "record/base/lock.h"
#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "support/system.h"

enum { MAX_WARNINGS = 100, MAX_BYTES = 1024, ASCII_DELETE = 0x7f };

/* For the present recording. The flags are atomic, and the rest is guarded by the lock. */
static struct {
    bool limit_passed[PZ_LIMITS];
    size_t count;
    uint64_t hashes[MAX_WARNINGS]; /* of the messages given so far */
} warnings;

void pz_warnings_reset(void)
{
    warnings.count = 0;
    for (size_t limit = 0; limit < PZ_LIMITS; limit++)
        pz_store(&warnings.limit_passed[limit], false);
}

bool pz_first_time_past(enum pz_limit limit)
{
    if (pz_load(&warnings.limit_passed[limit]))
        return false;
    return !__atomic_exchange_n(&warnings.limit_passed[limit], true, __ATOMIC_RELAXED);
}

/* Remembers a message, which is padded with zeros. Returns false if it has been given before, or if
 * there have been too many. */
static bool remember(const char message[MAX_BYTES])
{
    uint64_t hash = pz_checksum(message, MAX_BYTES / sizeof(uint64_t), 0);
    for (size_t at = 0; at < warnings.count; at++)
        if (warnings.hashes[at] == hash)
            return false;
    if (warnings.count == MAX_WARNINGS)
        return false;
    warnings.hashes[warnings.count++] = hash;
    return true;
}

/* `perfzone run` prints the recording's warnings with its report, so they need not come twice. */
static bool report_will_follow(void) { return getenv("_PERFZONE_REPORTED") != NULL; }

/* Messages quote the program's names, so control characters are replaced. */
static void print(const char *message)
{
    char line[MAX_BYTES + 16];
    int size = snprintf(line, sizeof line, "perfzone: %s\n", message);
    for (int at = 0; at < size - 1; at++)
        if ((unsigned char)line[at] < ' ' || line[at] == ASCII_DELETE)
            line[at] = '?';
    pz_system_write(STDERR_FILENO, line, (size_t)size);
}

void pz_warn(const char *format, ...)
{
    char message[MAX_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!remember(message))
        return;
    bool is_in_file = pz_define(PZ_DEFINE_WARNING, 0, NULL, pz_text_of(message));
    if (!is_in_file || !report_will_follow())
        print(message);
}

void pz_private_warn(const char *message)
{
    pz_lock();
    pz_warn("%s", message);
    pz_unlock();
}

void pz_warn_of_failure(void)
{
    int failure = pz_file_failure();
    char message[MAX_BYTES] = "";
    snprintf(message, sizeof message,
             "cannot write more to %.800s: %s. The program goes on; later calls are dropped",
             pz_file_path(), failure == ENOENT ? "it was removed" : strerror(failure));
    if (!remember(message))
        return;
    /* A reader finds the failure in the header, provided that is mapped and the file still
     * exists. */
    bool is_in_file = failure != ENOENT && !pz_file_is_buffered();
    if (!is_in_file || !report_will_follow())
        print(message);
}
