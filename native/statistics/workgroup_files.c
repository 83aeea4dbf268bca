/* Writes the CSV files of IREE's workgroups. IREE's hook quotes nothing, so a field has quotes here
 * only if it could not be read back without them. See workgroup_files.h. */

#include "statistics/workgroup_files.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <unistd.h>

#include "support/printer.h"
#include "support/text.h"

/* This leaves room for the rest, as a file's name has at most 255 bytes. */
enum { LONGEST_STEM = 200, NAME_BYTES = 256 };

/* ---- The fields ---- */

/* Whether a spreadsheet would run the text, which is known as CSV injection. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " \t\n\f\r")];
    return *text == '\t' || *text == '\r' || (first && strchr("=+-@", first));
}

static void add_text(struct pz_bytes *out, const char *text)
{
    bool needs_quotes = strpbrk(text, ",\"\r\n") != NULL;
    if (needs_quotes)
        pz_add_literal(out, "\"");
    if (is_formula(text))
        pz_add_literal(out, "'");
    for (; *text; text++) {
        if (*text == '"')
            pz_add_literal(out, "\"");
        pz_add_bytes(out, text, 1);
    }
    if (needs_quotes)
        pz_add_literal(out, "\"");
}

/* Every digit is kept, but for zeros at the end of the fraction. */
static void add_microseconds(struct pz_bytes *out, uint64_t ns)
{
    pz_add_decimal(out, ns / 1000);
    uint64_t rest = ns % 1000;
    if (rest)
        pz_add_literal(out, ".");
    for (uint64_t place = 100; rest; place /= 10) {
        pz_add_decimal(out, rest / place);
        rest %= place;
    }
}

static void print_rows(struct pz_printer *printer, const struct pz_workgroups *workgroups,
                       const struct pz_workgroup_thread *thread)
{
    struct pz_bytes *out = &printer->text;
    pz_add_literal(out, "thread,cpu,node,duration_us");
    for (size_t at = 0; at < workgroups->events.count; at++) {
        pz_add_literal(out, ",");
        add_text(out, pz_workgroup_event_at(workgroups, at)->label);
    }
    pz_add_literal(out, "\n");

    size_t columns = pz_workgroup_columns(workgroups);
    for (size_t at = 0; at < thread->rows.count && !printer->failure; at++) {
        const int64_t *row = &pz_vector_at(&thread->rows, int64_t, at *columns);
        add_text(out, thread->name);
        for (size_t column = 0; column < columns; column++) {
            pz_add_literal(out, ",");
            if (column == PZ_COLUMN_DURATION)
                add_microseconds(out, (uint64_t)row[column]);
            else if (row[column] >= 0)
                pz_add_decimal(out, (uint64_t)row[column]);
        }
        pz_add_literal(out, "\n");
        pz_printer_drain(printer);
    }
    pz_printer_flush(printer);
}

/* ---- The files' names ---- */

/* One of these is in a tree of tsearch() for each name that has been given out. */
struct stem {
    char text[NAME_BYTES];
    size_t copies; /* the last number that was tried after it */
};

static int compare_stems(const void *one, const void *other)
{
    return strcmp(((const struct stem *)one)->text, ((const struct stem *)other)->text);
}

/* Each character that is not safe in a file's name becomes an underscore. */
static void make_safe(char stem[NAME_BYTES], const char *name)
{
    static const char safe[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
    size_t size = 0;
    for (; *name && size < LONGEST_STEM; name++) {
        bool continues_character = (*name & 0xc0) == 0x80;
        if (!continues_character)
            stem[size++] = strchr(safe, *name) ? *name : '_';
    }
    stem[size] = '\0';
}

/* Threads of one name are told apart by a number. Returns NULL if memory runs out. */
static const char *new_stem(void **taken, const char *thread_name)
{
    struct stem *stem = malloc(sizeof *stem);
    if (!stem)
        return NULL;
    stem->copies = 1;
    make_safe(stem->text, thread_name);
    struct stem **found = tsearch(stem, taken, compare_stems);
    struct stem *first = found ? *found : NULL;
    while (found && *found != stem) {
        pz_set_text(stem->text, "%s-%zu", first->text, ++first->copies);
        found = tsearch(stem, taken, compare_stems);
    }
    if (found)
        return stem->text;
    free(stem);
    return NULL;
}

/* ---- The files ---- */

/* Returns 0 or an errno. */
static int write_file(int directory_fd, const char *name, const struct pz_workgroups *workgroups,
                      const struct pz_workgroup_thread *thread)
{
    int fd = openat(directory_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;
    struct pz_printer printer = {.fd = fd};
    print_rows(&printer, workgroups, thread);
    pz_vector_free(&printer.text.held);
    if (close(fd) && !printer.failure)
        return errno;
    return printer.failure;
}

bool pz_write_workgroup_files(const struct pz_workgroups *workgroups, struct pz_error *error)
{
    const char *directory = secure_getenv("IREE_HOOK_OUTPUT_CSV");
    if (!directory || !*directory || !workgroups->threads.count)
        return true;
    int directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return pz_refuse(error, errno,
                         "IREE_HOOK_OUTPUT_CSV is %.700s, which is no directory; make it",
                         directory);
    if (directory_fd < 0)
        return pz_refuse(error, errno, "cannot write in %.700s: %s", directory, strerror(errno));

    void *taken = NULL;
    int failure = 0;
    for (size_t at = 0; !failure && at < workgroups->threads.count; at++) {
        const struct pz_workgroup_thread *thread =
            &pz_vector_at(&workgroups->threads, struct pz_workgroup_thread, at);
        const char *stem = new_stem(&taken, thread->name);
        char name[NAME_BYTES];
        pz_set_text(name, "iree_hook_%s.csv", stem ? stem : "*");
        failure = stem ? write_file(directory_fd, name, workgroups, thread) : ENOMEM;
        if (failure)
            pz_refuse(error, failure, "cannot write %.600s/%s: %s", directory, name,
                      strerror(failure));
    }
    tdestroy(taken, free);
    close(directory_fd);
    return !failure;
}
