/* Finds the secrets in a command line. Each rule marks the bytes that it takes for one, and the
 * marked stretches are replaced at the end. An argument may itself be a script, as after `sh -c`,
 * so the rules look inside arguments too. */

#include "support/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/compiler.h"
#include "support/secret_names.h"
#include "support/text.h"

#define SPACES " \t\r\n"
#define QUOTES "\"'"
#define DIGITS "0123456789"

static const char mask[] = "***";

struct scan {
    struct pz_span command; /* A NUL follows it, so every argument is a C string. */
    bool *is_secret;        /* for each byte of the command */
    const char *argument;   /* the one being scanned */
    bool in_script;         /* whether that argument follows -c */
};

static bool is_among(char letter, const char *letters) { return letter && strchr(letters, letter); }
static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || is_among(letter, "_-.");
}

static struct pz_span nothing_at(const char *at) { return (struct pz_span){at, at}; }

/* From `at` to the first of those letters, or else to the argument's end. */
static struct pz_span until(const char *at, const char *letters)
{
    return (struct pz_span){at, at + strcspn(at, letters)};
}

static const char *find(struct pz_span span, char letter)
{
    return memchr(span.start, letter, pz_span_size(span));
}

static bool is_number(struct pz_span span)
{
    return strspn(span.start, DIGITS) >= pz_span_size(span);
}

static void mark(struct scan *scan, struct pz_span span)
{
    memset(scan->is_secret + (span.start - scan->command.start), true, pz_span_size(span));
}

static void mark_if(struct scan *scan, enum pz_secrecy secrecy, struct pz_span value)
{
    if (pz_is_secret_value(secrecy, value))
        mark(scan, value);
}

/* ---- Where a value ends ---- */

/* From `at` to the closing quote. It goes on past the shell's two ways to write a quote inside
 * quotes, '\'' and '"'"'. */
static struct pz_span until_quote(const char *at, char quote)
{
    const char *end = at;
    while (*end) {
        if (*end == '\\' && end[1])
            end += 2;
        else if (pz_skip_prefix(end, "'\\''"))
            end += strlen("'\\''");
        else if (pz_skip_prefix(end, "'\"'\"'"))
            end += strlen("'\"'\"'");
        else if (*end == quote)
            break;
        else
            end++;
    }
    return (struct pz_span){at, end};
}

/* A word of a script: the inside of a quoted string, or else all up to a space or one of `ends`. */
static struct pz_span word_at(const char *at, const char *ends)
{
    if (is_among(*at, "bfr$") && is_among(at[1], QUOTES))
        at++;
    if (is_among(*at, QUOTES))
        return until_quote(at + 1, *at);
    if (*at == '\\' && is_among(at[1], QUOTES)) {
        const char *end = strstr(at + 2, (char[]){'\\', at[1], '\0'});
        return end ? (struct pz_span){at + 2, end} : until(at + 2, "");
    }
    const char *end = at;
    while (*end && !is_among(*end, ends))
        end += *end == '\\' && end[1] ? 2 : 1;
    /* Punctuation at the end belongs to the script. */
    while (end > at && is_among(end[-1], QUOTES ",;)]}"))
        end--;
    return (struct pz_span){at, end};
}

/* The argument or the word that follows an option, also in a list such as ['-p', 'secret']. */
static struct pz_span word_after(const struct scan *scan, const char *option_end)
{
    const char *at = option_end;
    if (!*at)
        return at < scan->command.end ? until(at + 1, "") : nothing_at(at);
    if (is_among(*at, QUOTES) && is_among(at[1], ", "))
        at += 2;
    else if (!is_among(*at, SPACES))
        return nothing_at(at);
    at += strspn(at, SPACES);
    if (pz_skip_prefix(at, "\\\n"))
        at += 2 + strspn(at + 2, SPACES);
    return word_at(at, SPACES);
}

/* The value of NAME=VALUE or NAME: VALUE, which starts at `at`. What comes before the name tells
 * how far it goes. */
static struct pz_span assigned_value(const struct scan *scan, struct pz_span name, const char *at)
{
    bool is_plain_argument = until(scan->argument, SPACES QUOTES "?&;").end >= name.end;
    bool name_is_quoted = is_among(*name.end, QUOTES "\\");
    char before = name.start > scan->argument ? name.start[-1] : '\0';
    if (is_plain_argument && !scan->in_script)
        return until(at, "");
    if (name_is_quoted)
        return word_at(at, SPACES ",");
    if (is_among(before, QUOTES))
        return until_quote(at, before);
    if (is_among(before, "?&"))
        return word_at(at, SPACES QUOTES "&");
    if (before == ';')
        return word_at(at, QUOTES ";");
    return word_at(at, *name.end == ':' ? "\n" : SPACES);
}

/* ---- Rules that start from a name ---- */

/* --password=X, API_KEY=X, ?token=X, Authorization: X and {"secret": "X"}. */
static void mark_assigned_value(struct scan *scan, struct pz_span name, enum pz_secrecy secrecy)
{
    const char *sign = name.end + strspn(name.end, QUOTES "\\] ");
    if (!is_among(*sign, "=:") || pz_skip_prefix(sign, "== ") || pz_skip_prefix(sign, "://"))
        return;
    const char *at = sign + 1;
    bool has_spaces = *sign == ':' || sign[-1] == ' ';
    if (has_spaces)
        at += strspn(at, " ");
    /* With nothing around the colon it may be MODULE:FUNCTION, as in app.auth:main. */
    bool may_be_function = *name.end == ':' && at == sign + 1 && !find(name, '-');
    if (may_be_function && !pz_is_one_of(name, "password authorization"))
        secrecy = PZ_SECRET_IF_GENERATED;
    mark_if(scan, secrecy, assigned_value(scan, name, at));
}

static bool is_option(struct pz_span word)
{
    return *word.start == '-' && (word.start[1] == '-' || pz_span_size(word) <= 2);
}

/* --password X, and `aws configure set aws_secret_access_key X`. */
static void mark_following_value(struct scan *scan, struct pz_span name, enum pz_secrecy secrecy)
{
    struct pz_span value = word_after(scan, name.end);
    if (!pz_span_size(value) || is_option(value) || is_among(*value.start, "=:"))
        return;
    if (*name.start == '-') {
        mark_if(scan, secrecy, value);
        return;
    }
    /* A bare word is more often a command or a module, unless SQL's quotes follow it. */
    bool is_file = find(name, '.') || find(value, '.');
    if (secrecy == PZ_SECRET && !is_file)
        mark_if(scan, is_among(value.start[-1], QUOTES) ? PZ_SECRET : PZ_SECRET_IF_GENERATED,
                value);
}

/* The password of //USER:PASSWORD@HOST, or a token that stands for both. */
static void mark_url_credentials(struct scan *scan, const char *authority)
{
    struct pz_span url = until(authority, SPACES);
    struct pz_span user = until(authority, SPACES QUOTES ":/?#[");
    if (*user.end != ':') {
        const char *at_sign = find(user, '@');
        if (at_sign && at_sign - authority >= 16)
            mark_if(scan, PZ_SECRET_IF_GENERATED, (struct pz_span){authority, at_sign});
        return;
    }
    const char *password = user.end + 1;
    const char *after_port = password + strspn(password, DIGITS);
    if (after_port > password && (!*after_port || is_among(*after_port, SPACES QUOTES "/?,")))
        return;
    /* People leave any letter in a password unescaped, so it goes on to the URL's last @. */
    const char *at_sign = find((struct pz_span){password, url.end}, '@');
    if (at_sign) {
        struct pz_span rest = until(at_sign, SPACES QUOTES ",");
        mark(scan, (struct pz_span){password, memrchr(rest.start, '@', pz_span_size(rest))});
    } else if (url.end == scan->command.end) {
        mark(scan, (struct pz_span){password, url.end}); /* The @ may have been cut off. */
    }
}

/* USER:PASSWORD@HOST with no scheme, but not IMAGE:TAG@sha256:DIGEST or PACKAGE:NAME@1.2. */
static void mark_bare_credentials(struct scan *scan, struct pz_span user)
{
    struct pz_span rest = until(user.end + 1, SPACES QUOTES "/,");
    const char *at_sign = memrchr(rest.start, '@', pz_span_size(rest));
    if (!at_sign || pz_is_one_of(user, "mailto npm") || pz_skip_prefix(at_sign, "@sha256:"))
        return;
    mark(scan, (struct pz_span){rest.start, at_sign});
}

/* The secrets that a fixed word or address introduces. */
static void mark_introduced(struct scan *scan, struct pz_span name)
{
    const char *rest;
    if (pz_is_one_of(name, "bearer"))
        mark_if(scan, PZ_SECRET_IF_LONG, word_after(scan, name.end));
    else if ((rest = pz_skip_prefix(name.start, "identified by ")))
        mark(scan, word_at(rest, SPACES));
    else if ((rest = pz_skip_prefix(name.start, "hooks.slack.com/services/")) ||
             (rest = pz_skip_prefix(name.start, "discord.com/api/webhooks/")))
        mark(scan, until(rest, SPACES QUOTES));
    else if ((rest = pz_skip_prefix(name.start, "PRIVATE KEY-----")))
        mark(scan, until(rest, "-"));
}

static void apply_rules_for_names(struct scan *scan)
{
    const char *at = scan->argument;
    while (*at) {
        struct pz_span name = nothing_at(at);
        while (is_in_name(*name.end))
            name.end++;
        at = pz_span_size(name) ? name.end : at + 1;
        if (!pz_span_size(name))
            continue;

        enum pz_secrecy secrecy = pz_secrecy_of_name(name);
        if (secrecy != PZ_NOT_SECRET) {
            mark_assigned_value(scan, name, secrecy);
            mark_following_value(scan, name, secrecy);
        }
        if (pz_is_known_token(name))
            mark(scan, name);
        if (pz_skip_prefix(name.end, "://"))
            mark_url_credentials(scan, name.end + strlen("://"));
        else if (*name.end == ':' &&
                 !memmem(scan->argument, (size_t)(at - scan->argument), "://", 3))
            mark_bare_credentials(scan, name);
        mark_introduced(scan, name);
    }
}

/* ---- Options of one letter, which mean a password only in some places ---- */

struct short_option {
    const char *programs;
    const char *option;
    bool only_attached; /* In `mysql -p shop`, shop is the database. */
};

static const struct short_option short_options[] = {
    {"mysql mysqldump mysqladmin mysqlimport mariadb mariadb-dump 7z 7za unrar", "-p", true},
    {"sshpass mongo mongosh mongodump mongorestore cqlsh login", "-p", false},
    {"redis-cli redis-benchmark", "-a", false},
    {"sqlcmd bcp ipmitool mosquitto_pub mosquitto_sub zip unzip", "-P", false},
    {"ldapsearch ldapmodify ldapadd", "-w", false},
};

static const struct short_option *short_option_of(struct pz_span program)
{
    const char *slash = memrchr(program.start, '/', pz_span_size(program));
    if (slash)
        program.start = slash + 1;
    for (size_t at = 0; at < pz_length(short_options); at++)
        if (pz_is_one_of(program, short_options[at].programs))
            return &short_options[at];
    return NULL;
}

static bool starts_with(struct pz_span word, const char *option)
{
    return pz_span_size(word) >= 2 && !strncmp(word.start, option, 2);
}

/* The value of -pX or -p X. */
static struct pz_span value_of_short_option(const struct scan *scan, struct pz_span word)
{
    const char *after = word.start + 2;
    if (!*after || is_among(*after, SPACES) || (is_among(*after, QUOTES) && after[1] == ','))
        return word_after(scan, after);
    bool is_whole_argument = word.start == scan->command.start || !word.start[-1];
    return is_whole_argument ? until(after, "") : word_at(after, SPACES);
}

/* The next word from `at` on, in this argument or a later one. It is empty at the end. */
static struct pz_span next_word(const struct scan *scan, const char *at)
{
    static const char separators[] = SPACES QUOTES ",;|&()[]";
    while (at < scan->command.end && (!*at || is_among(*at, separators)))
        at++;
    return until(at, separators);
}

/* -u USER:PASSWORD as curl has it, and -u USER -p PASSWORD in any program. */
static void mark_after_user(struct scan *scan, struct pz_span user)
{
    const char *colon = find(user, ':');
    if (colon) {
        struct pz_span password = {colon + 1, user.end};
        if (!is_number((struct pz_span){user.start, colon}) && *password.start != '/')
            mark(scan, password);
        return;
    }
    struct pz_span next = next_word(scan, user.end);
    bool is_script = memmem(user.start, pz_span_size(user), ".py", 3); /* as in `python -u` */
    if (!pz_span_size(user) || is_script || !starts_with(next, "-p"))
        return;
    struct pz_span password = value_of_short_option(scan, next);
    if (!is_number(password) && !is_option(password)) /* A number is a port. */
        mark(scan, password);
}

static void apply_rules_for_short_options(struct scan *scan)
{
    const struct short_option *awaited = NULL;
    struct pz_span word = next_word(scan, scan->command.start);
    for (; pz_span_size(word); word = next_word(scan, word.end)) {
        if (short_option_of(word)) {
            awaited = short_option_of(word);
        } else if (awaited && starts_with(word, awaited->option)) {
            struct pz_span value = value_of_short_option(scan, word);
            bool is_attached = pz_span_size(word) > 2 || is_among(*word.end, QUOTES);
            if (is_attached || !awaited->only_attached)
                mark(scan, value);
            awaited = NULL;
        } else if (awaited && awaited->only_attached) {
            continue; /* The rule for -u would take its `-p shop` for a password. */
        } else if (starts_with(word, "-u")) {
            mark_after_user(scan, value_of_short_option(scan, word));
        } else if (pz_is_one_of(word, "--user --username --proxy-user")) {
            mark_after_user(scan, word_after(scan, word.end));
        } else if (pz_skip_prefix(word.start, "--user=")) {
            mark_after_user(scan, word_at(word.start + strlen("--user="), SPACES));
        }
    }
}

/* ---- The whole command ---- */

/* Whether the argument is -c, or ends a group of letters with it, as in `bash -lc`. */
static bool introduces_script(const char *argument)
{
    size_t size = strlen(argument);
    return size >= 2 && size <= 5 && *argument == '-' && argument[1] != '-' &&
           argument[size - 1] == 'c';
}

static void mark_secrets(struct scan *scan)
{
    scan->argument = scan->command.start;
    while (scan->argument < scan->command.end) {
        apply_rules_for_names(scan);
        scan->in_script = introduces_script(scan->argument);
        scan->argument += strlen(scan->argument) + 1;
    }
    apply_rules_for_short_options(scan);
}

static size_t copy_masked(const struct scan *scan, char *masked)
{
    char *next = masked;
    for (size_t at = 0; at < pz_span_size(scan->command); at++) {
        if (!scan->is_secret[at])
            *next++ = scan->command.start[at];
        else if (at == 0 || !scan->is_secret[at - 1])
            next = mempcpy(next, mask, strlen(mask));
    }
    return (size_t)(next - masked);
}

char *pz_mask_command(const char *command, size_t size, size_t *masked_size)
{
    char *text = calloc(size + 1, 1);
    bool *is_secret = calloc(size + 1, sizeof *is_secret);
    char *masked = text && is_secret ? malloc(size * strlen(mask) + 1) : NULL;
    if (masked) {
        memcpy(text, command, size);
        struct scan scan = {.command = {text, text + size}, .is_secret = is_secret};
        mark_secrets(&scan);
        *masked_size = copy_masked(&scan, masked);
    }
    free(is_secret);
    free(text);
    return masked;
}
