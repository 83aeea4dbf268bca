/* The vocabulary of secrets. A name is judged mostly by its last word, which says what the value
 * is: --api-key is a key, but --key-column is a column. */

#include "support/secret_names.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_WORDS = 16,
    MIN_LONG_BYTES = 5,
    MIN_GENERATED_BYTES = 6,
    MIN_TOKEN_BYTES = 20,
};

/* A word that ends in one of these names a secret, as PGPASSWORD does. */
static const char secret_endings[] = "password passwd passphrase passcode secret apikey accesskey "
                                     "secretkey privatekey authkey authorization sshpass dbpass";
/* These name a secret or something else, and the word before them may tell which. */
static const char ambiguous_words[] = "key keys pass pw pwd auth cred creds credential credentials "
                                      "cookie jwt pat passwords secrets";
static const char weak_words[] = "tokens sig signature bearer";
static const char secret_qualifiers[] =
    "api access secret private license licence encryption signing master account app client "
    "session shared subscription auth basic db database user admin root proxy ssh smtp ftp mysql "
    "redis";
static const char plain_qualifiers[] =
    "sort primary foreign partition cache group join index public s3 object eos bos pad unk sep "
    "cls mask stop start end special max min num per first last next";
/* A name that starts so is a switch, and the argument after it is not its value. */
static const char switch_words[] = "no ask prompt skip disable";
/* A name that ends so is about a secret, but does not hold it. */
static const char describing_words[] =
    "file path dir env var name id ids length len size count limit stdin type url uri column field "
    "policy prompt timeout ttl mode method command cmd fd rounds";
/* These last words add nothing, as in SECRET_KEY_BASE. */
static const char neutral_words[] = "value string str base hex b64 base64";
static const char plain_values[] = "true false none null yes no lambda";

static const char *const token_prefixes[] = {
    "sk-",  "sk_live_",    "sk_test_", "rk_live_", "ghp_",  "gho_",  "ghs_",
    "ghu_", "github_pat_", "hf_",      "glpat-",   "xoxb-", "xoxp-", "AKIA",
    "ASIA", "pypi-AgE",    "AIza",     "ya29.",    "npm_",  "eyJ", /* a JSON Web Token */
};

static bool matches(struct pz_span span, const char *words, bool as_ending)
{
    while (*words) {
        size_t size = strcspn(words, " ");
        bool fits = as_ending ? size <= pz_span_size(span) : size == pz_span_size(span);
        if (fits && !strncasecmp(span.end - size, words, size))
            return true;
        words += size;
        words += strspn(words, " ");
    }
    return false;
}

bool pz_is_one_of(struct pz_span span, const char *words) { return matches(span, words, false); }
static bool ends_in(struct pz_span span, const char *endings)
{
    return matches(span, endings, true);
}

static bool has(struct pz_span span, int (*is_of_kind)(int))
{
    for (const char *at = span.start; at < span.end; at++)
        if (is_of_kind((unsigned char)*at))
            return true;
    return false;
}

/* Splits kebab-case, snake_case and camelCase. Numbers and neutral words at the end are dropped. */
static size_t split_words(struct pz_span name, struct pz_span words[MAX_WORDS])
{
    size_t count = 0;
    const char *at = name.start;
    while (at < name.end) {
        if (!isalpha((unsigned char)*at)) {
            at++;
            continue;
        }
        struct pz_span word = {at, at + 1};
        while (word.end < name.end && isalnum((unsigned char)*word.end)) {
            if (isupper((unsigned char)*word.end) && islower((unsigned char)word.end[-1]))
                break;
            word.end++;
        }
        at = word.end;
        if (count == MAX_WORDS)
            count--;
        words[count++] = word;
    }
    while (count > 1 && pz_is_one_of(words[count - 1], neutral_words))
        count--;
    while (count && isdigit((unsigned char)words[count - 1].end[-1]))
        words[count - 1].end--;
    return count;
}

/* Judges a name such as DB_PASSWORD_PROD, whose last word says nothing. */
static enum pz_secrecy by_earlier_words(const struct pz_span *words, size_t count, bool is_variable)
{
    enum pz_secrecy secrecy = PZ_NOT_SECRET;
    for (size_t at = 0; at + 1 < count; at++) {
        if (ends_in(words[at], secret_endings))
            return PZ_SECRET_IF_LONG;
        if (is_variable && pz_is_one_of(words[at], "token key"))
            secrecy = PZ_SECRET_IF_GENERATED;
    }
    return secrecy;
}

enum pz_secrecy pz_secrecy_of_name(struct pz_span name)
{
    struct pz_span words[MAX_WORDS];
    size_t count = split_words(name, words);
    if (!count || pz_is_one_of(words[0], switch_words))
        return PZ_NOT_SECRET;
    struct pz_span last = words[count - 1];
    struct pz_span qualifier = count > 1 ? words[count - 2] : (struct pz_span){name.end, name.end};
    bool is_variable = !has(name, islower);

    if (ends_in(last, secret_endings))
        return PZ_SECRET;
    if (pz_is_one_of(last, describing_words) || pz_is_one_of(qualifier, plain_qualifiers))
        return PZ_NOT_SECRET;
    if (ends_in(last, "token"))
        return PZ_SECRET;
    if (pz_is_one_of(last, weak_words))
        return PZ_SECRET_IF_GENERATED;
    if (!pz_is_one_of(last, ambiguous_words))
        return by_earlier_words(words, count, is_variable);
    if (pz_is_one_of(qualifier, secret_qualifiers))
        return PZ_SECRET;
    return count == 1 || is_variable ? PZ_SECRET_IF_LONG : PZ_SECRET_IF_GENERATED;
}

static bool is_path(struct pz_span value)
{
    size_t dots = strspn(value.start, ".~");
    return dots < pz_span_size(value) && value.start[dots] == '/';
}

static bool looks_generated(struct pz_span value)
{
    if (pz_span_size(value) >= MIN_GENERATED_BYTES && has(value, isdigit) && has(value, isalpha))
        return true;
    return pz_span_size(value) >= MIN_TOKEN_BYTES && has(value, isupper);
}

bool pz_is_secret_value(enum pz_secrecy secrecy, struct pz_span value)
{
    if (secrecy == PZ_NOT_SECRET || !pz_span_size(value) || pz_is_one_of(value, plain_values))
        return false;
    if (secrecy == PZ_SECRET)
        return true;
    if (is_path(value))
        return false;
    if (secrecy == PZ_SECRET_IF_LONG)
        return pz_span_size(value) >= MIN_LONG_BYTES;
    return looks_generated(value);
}

/* Names such as sk-learn-run-2 have a prefix too, but no long stretch of letters and digits. */
static bool has_generated_stretch(struct pz_span word)
{
    enum { MIN_STRETCH_BYTES = 12 };
    struct pz_span stretch = {word.start, word.start};
    for (const char *at = word.start; at < word.end; at++) {
        if (!isalnum((unsigned char)*at))
            stretch.start = at + 1;
        stretch.end = at + 1;
        if (pz_span_size(stretch) >= MIN_STRETCH_BYTES &&
            (has(stretch, isdigit) || has(stretch, isupper)))
            return true;
    }
    return false;
}

bool pz_is_known_token(struct pz_span word)
{
    if (pz_span_size(word) < MIN_TOKEN_BYTES)
        return false;
    for (size_t at = 0; at < sizeof token_prefixes / sizeof *token_prefixes; at++)
        if (!strncmp(word.start, token_prefixes[at], strlen(token_prefixes[at])))
            return has_generated_stretch(word);
    return false;
}
