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

enum { MAX_WARNINGS = 100, MAX_BYTES = 1024 };

static uint64_t given[MAX_WARNINGS];
static size_t given_count;
static bool passed[PZ_LIMITS];

void pz_warnings_reset(void)
{
    given_count = 0;
    for (size_t limit = 0; limit < PZ_LIMITS; limit++)
        pz_store(&passed[limit], false);
}

bool pz_first_time_past(enum pz_limit limit)
{
    return !pz_load(&passed[limit]) && !__atomic_exchange_n(&passed[limit], true, __ATOMIC_RELAXED);
}

static bool is_new(const char message[MAX_BYTES])
{
    uint64_t snapshot = pz_checksum(message, MAX_BYTES / 8, 0);
    for (size_t at = 0; at < given_count; at++)
        if (given[at] == snapshot)
            return false;
    if (given_count == MAX_WARNINGS)
        return false;
    given[given_count++] = snapshot;
    return true;
}

/* `perfzone run` prints the recording's warnings with its report, so they need not come twice. */
static bool report_will_follow(void) { return getenv("_PERFZONE_REPORTED"); }

static void print(const char *message)
{
    char line[MAX_BYTES + 16];
    int size = snprintf(line, sizeof line, "perfzone: %s\n", message);
    for (int at = 0; at < size - 1; at++)
        if ((unsigned char)line[at] < ' ' || line[at] == 0x7f)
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
    if (is_new(message) &&
        !(pz_define(PZ_DEFINE_WARNING, 0, NULL, pz_text_of(message)) && report_will_follow()))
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
    bool in_header = failure != ENOENT && !pz_file_is_buffered();
    if (is_new(message) && !(in_header && report_will_follow()))
        print(message);
}
