/* Matches a zone's full name, and each of its short names, against a list of patterns. */
#include "record/base/patterns.h"

#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>

#include "format/format.h"
#include "record/base/settings.h"
#include "support/zone_names.h"

/* It is made at most once, and stays 0 if this machine has no such locale. */
static locale_t utf8_locale;

static void make_utf8_locale(void) { utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0); }

static bool is_ascii(const char *text)
{
    for (; *text; text++)
        if (*text & 0x80)
            return false;
    return true;
}

/* Names are UTF-8 whatever the program's locale is, and ? stands for a character of them. */
static bool fits(const char *name, const char *pattern)
{
    if (!strcmp(name, pattern))
        return true;
    if (!strpbrk(pattern, "?[") || (is_ascii(name) && is_ascii(pattern)))
        return !fnmatch(pattern, name, FNM_NOESCAPE);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    bool matches = !fnmatch(pattern, name, FNM_NOESCAPE);
    uselocale(before);
    return matches;
}

static const char *prefix_of(uint32_t flags)
{
    if (flags & PZ_ZONE_GPU)
        return PZ_GPU_PREFIX;
    return flags & PZ_ZONE_AUTOMATIC ? PZ_AUTOMATIC_PREFIX : "";
}

static bool zone_fits(const char *name, uint32_t flags, const char *pattern)
{
    if (fits(name, pattern))
        return true;
    const char *prefix = prefix_of(flags);
    if (!strncmp(pattern, prefix, strlen(prefix)) && fits(name, pattern + strlen(prefix)))
        return true;
    for (const char *colon = strchr(name, ':'); colon; colon = strchr(colon + 1, ':'))
        if (fits(colon + 1, pattern))
            return true;
    return false;
}

/* Whether the list starts with the name, which may have commas of its own. */
static bool starts_with_name(const char *patterns, const char *name)
{
    size_t size = strlen(name);
    return !strncmp(patterns, name, size) && (!patterns[size] || patterns[size] == ',');
}

bool pz_name_matches(const char *name, uint32_t flags, const char *patterns)
{
    char pattern[PZ_MAX_OPTION_BYTES];
    const char *rest = patterns;
    while (*rest) {
        size_t size = strcspn(rest, ",");
        memcpy(pattern, rest, size);
        pattern[size] = '\0';
        if (size && (starts_with_name(rest, name) || zone_fits(name, flags, pattern)))
            return true;
        rest += size;
        if (*rest == ',')
            rest++;
    }
    return false;
}
