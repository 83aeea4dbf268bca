/* Has libdw decode the call frame information, if the machine has libdw. Its interface is stable,
 * so these declarations serve every version and the build needs no header.
 *
 * libdw's own unwinder is not used. It decodes each frame afresh, and where there is no rule it
 * guesses from the frame pointer, which gives wrong stacks in code that has none. */
#include "sampler/frame_rules.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/compiler.h"

/* The comments give the names in libelf and in the DWARF standard. */
enum {
    READ_BY_MAPPING = 8,     /* ELF_C_READ_MMAP */
    DONE_WITH_FD = 6,        /* ELF_C_FDDONE */
    OP_ADD = 0x23,           /* DW_OP_plus_uconst */
    OP_REGISTER_PLUS = 0x92, /* DW_OP_bregx */
    OP_CFA = 0x9c,           /* DW_OP_call_frame_cfa */
#if defined(__x86_64__)
    FP_NUMBER = 6,
    SP_NUMBER = 7,
#else
    FP_NUMBER = 29,
    SP_NUMBER = 31,
#endif
    CACHED_RULES = 4096,
};

/* libdw calls this Dwarf_Op. */
struct operation {
    uint8_t atom;
    uint64_t number, number2, offset;
};

static struct {
    unsigned (*elf_version)(unsigned version);
    void *(*elf_begin)(int fd, int command, void *parent);
    void *(*elf_memory)(char *image, size_t bytes);
    int (*elf_cntl)(void *elf, int command);
    Elf64_Phdr *(*gelf_getphdr)(void *elf, int index, Elf64_Phdr *header);
    void *(*dwarf_getcfi_elf)(void *elf);
    int (*dwarf_cfi_addrframe)(void *cfi, uint64_t address, void **frame);
    int (*dwarf_frame_info)(void *frame, uint64_t *start, uint64_t *end, bool *is_signal);
    int (*dwarf_frame_cfa)(void *frame, struct operation **operations, size_t *count);
    int (*dwarf_frame_register)(void *frame, int number, struct operation room[3],
                                struct operation **operations, size_t *count);
} libdw;

struct pz_frame_rules {
    struct stat status;
    void *elf, *cfi;
    struct pz_frame_rules *next;
};

static struct pz_frame_rules *files;

static struct cached_rule {
    const struct pz_frame_rules *file;
    uint64_t offset;
    bool exists;
    struct pz_frame_rule rule;
} cache[CACHED_RULES];

static bool load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW);
#define FIND(name) (libdw.name = dlsym(library, #name))
    return library && FIND(elf_version) && FIND(elf_begin) && FIND(elf_memory) && FIND(elf_cntl) &&
           FIND(gelf_getphdr) && FIND(dwarf_getcfi_elf) && FIND(dwarf_cfi_addrframe) &&
           FIND(dwarf_frame_info) && FIND(dwarf_frame_cfa) && FIND(dwarf_frame_register) &&
           libdw.elf_version(EV_CURRENT) == EV_CURRENT;
#undef FIND
}

bool pz_can_read_frame_rules(void)
{
    static bool has_tried, is_loaded;
    if (!has_tried)
        is_loaded = load();
    has_tried = true;
    return is_loaded;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static struct pz_frame_rules *find_or_add(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return NULL;
    for (struct pz_frame_rules *file = files; file; file = file->next)
        if (is_same_file(&file->status, &status))
            return file;

    struct pz_frame_rules *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct pz_frame_rules){.status = status, .next = files};
    file->elf = libdw.elf_begin(fd, READ_BY_MAPPING, NULL);
    if (file->elf) {
        file->cfi = libdw.dwarf_getcfi_elf(file->elf);
        libdw.elf_cntl(file->elf, DONE_WITH_FD);
    }
    files = file;
    return file;
}

struct pz_frame_rules *pz_frame_rules_of(const char *path)
{
    int fd = pz_can_read_frame_rules() ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    struct pz_frame_rules *file = find_or_add(fd);
    close(fd);
    return file && file->cfi ? file : NULL;
}

struct pz_frame_rules *pz_frame_rules_of_vdso(void)
{
    static struct pz_frame_rules vdso;
    Elf64_Ehdr *image = (void *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso.elf && image && pz_can_read_frame_rules()) {
        /* The headers of its sections come last. */
        size_t bytes = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
        vdso.elf = libdw.elf_memory((char *)image, bytes);
        vdso.cfi = libdw.dwarf_getcfi_elf(vdso.elf);
    }
    return vdso.cfi ? &vdso : NULL;
}

static bool find_address(void *elf, uint64_t offset, uint64_t *address)
{
    Elf64_Phdr segment;
    for (int index = 0; libdw.gelf_getphdr(elf, index, &segment); index++) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

static struct pz_register_rule decode_register(void *frame, int number)
{
    struct operation room[3], *operations;
    size_t count;
    struct pz_register_rule rule = {.place = PZ_REGISTER_UNKNOWN};
    if (libdw.dwarf_frame_register(frame, number, room, &operations, &count) != 0)
        return rule;
    if (count == 0)
        rule.place = operations ? PZ_REGISTER_UNDEFINED : PZ_REGISTER_UNCHANGED;
    else if (count == 1 && operations[0].atom == OP_CFA)
        rule.place = PZ_REGISTER_SAVED;
    else if (count == 2 && operations[0].atom == OP_CFA && operations[1].atom == OP_ADD)
        rule = (struct pz_register_rule){PZ_REGISTER_SAVED, (int64_t)operations[1].number};
    return rule;
}

static bool decode_frame(void *frame, struct pz_frame_rule *rule)
{
    bool is_signal;
    uint64_t start;
    int return_number = libdw.dwarf_frame_info(frame, &start, NULL, &is_signal);
    struct operation *cfa;
    size_t count;
    if (return_number < 0 || is_signal || libdw.dwarf_frame_cfa(frame, &cfa, &count) != 0)
        return false;
    if (count != 1 || cfa->atom != OP_REGISTER_PLUS ||
        (cfa->number != SP_NUMBER && cfa->number != FP_NUMBER))
        return false;
    *rule = (struct pz_frame_rule){.start = start,
                                   .is_from_fp = cfa->number == FP_NUMBER,
                                   .cfa_offset = (int64_t)cfa->number2,
                                   .fp = decode_register(frame, FP_NUMBER),
                                   .return_address = decode_register(frame, return_number)};
    return true;
}

const struct pz_frame_rule *pz_frame_rule_at(struct pz_frame_rules *rules, uint64_t offset)
{
    struct cached_rule *cached = &cache[offset % CACHED_RULES];
    if (cached->file != rules || cached->offset != offset) {
        *cached = (struct cached_rule){.file = rules, .offset = offset};
        uint64_t address;
        void *frame;
        if (find_address(rules->elf, offset, &address) &&
            libdw.dwarf_cfi_addrframe(rules->cfi, address, &frame) == 0) {
            cached->exists = decode_frame(frame, &cached->rule);
            free(frame);
        }
    }
    return cached->exists ? &cached->rule : NULL;
}
