/* Formats, reads and parses short texts. */

#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/own_io.h"

void pz_append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

bool pz_read_text(char *text, size_t size, const char *path_format, ...)
{
    /* The path takes only the room that it needs, because the thread may have a tiny stack. */
    va_list arguments;
    va_start(arguments, path_format);
    int path_length = vsnprintf(NULL, 0, path_format, arguments);
    va_end(arguments);
    char path[path_length >= 0 && path_length < PATH_MAX ? path_length + 1 : PATH_MAX];
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    long got = fd < 0 ? -errno : pz_own_read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    size_t length = got > 0 ? (size_t)got : 0;
    if (length && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    if (got < 0)
        errno = (int)-got;
    return got >= 0;
}

bool pz_parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, pz_skip_prefix(text, "0x") ? 16 : 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

bool pz_parse_real(const char *text, double *number)
{
    char *end;
    locale_t before = pz_use_c_locale();
    *number = strtod(text, &end);
    pz_restore_locale(before);
    return end > text && !end[strspn(end, " ")] && isfinite(*number);
}

locale_t pz_use_c_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    return plain ? uselocale(plain) : NULL;
}

void pz_restore_locale(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}

const char *pz_skip_prefix(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncasecmp(text, prefix, size) ? NULL : text + size;
}

char *pz_append_utf8(char *end, uint32_t character)
{
    /* Python keeps each byte of a path that is not UTF-8 as a lone surrogate. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *end++ = (char)character;
        return end;
    }
    if (character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        character = 0xfffd;
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    int more = 3;
    if (character < 0x800)
        more = 1;
    else if (character < 0x10000)
        more = 2;
    *end++ = (char)(first_bits[more] | character >> (6 * more));
    while (more--)
        *end++ = (char)(0x80 | (character >> (6 * more) & 0x3f));
    return end;
}
