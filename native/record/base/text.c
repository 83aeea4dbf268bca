/* Measures texts, and cuts them short. */
#include "record/base/text.h"

#include <string.h>

enum { MAX_CONTINUATION_BYTES = 3 }; /* in one UTF-8 character */

struct pz_text pz_text_of(const char *string) { return (struct pz_text){string, strlen(string)}; }

static bool is_continuation_byte(char byte) { return (byte & 0xc0) == 0x80; }

struct pz_text pz_text_cut(struct pz_text text, size_t limit)
{
    if (text.size <= limit)
        return text;
    text.size = limit;
    while (text.size + MAX_CONTINUATION_BYTES > limit && text.size &&
           is_continuation_byte(text.bytes[text.size]))
        text.size--;
    return text;
}
