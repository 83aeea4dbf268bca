"""A stand-in for an IREE run time that was built with the call hook, and its environment."""

import csv
import os
from pathlib import Path

from helpers import PACKAGE, compiled

# It calls the hook through weak symbols, as IREE does, with libraries that are laid out by hand.
_RUNTIME = """
#define _GNU_SOURCE
#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
typedef struct { const char *data; size_t size; } view;
#define HOOK(probe) iree_hal_executable_library_call_hook_##probe
__attribute__((weak)) void HOOK(begin)(view, const void *, size_t);
__attribute__((weak)) void HOOK(end)(view, const void *, size_t);

const char *names[] = {"first", "second"};
int pages; /* that each workgroup faults in */

void workgroup(uint32_t version, int has_names, size_t ordinal, int microseconds)
{
    static const char *wrong[] = {"wrong", "wrong"};
    uint64_t library[16];
    for (int at = 0; at < 16; at++)
        library[at] = (uint64_t)wrong;
    library[0] = (uint64_t)&version, library[3] = 2;
    library[version < 6 ? 6 : 8] = has_names ? (uint64_t)names : 0;
    HOOK(begin)((view){"module and more", 6}, library, ordinal);
    for (int page = 0; page < pages; page++)
        *(volatile char *)mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (microseconds)
        usleep(microseconds);
    HOOK(end)((view){"module and more", 6}, library, ordinal);
}

void *worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int call = 0; call < 8; call++)
        workgroup(6, 1, call % 2, 100 * call);
    return name;
}

void work_as(char *name)
{
    pthread_t thread;
    pthread_create(&thread, 0, worker, name), pthread_join(thread, 0);
}

void workers(void) { work_as("a/worker"), work_as("a/worker"); }
"""
STATUS = 7  # with which it exits


def runtime_source(body, before=""):
    return f"{_RUNTIME}{before}\nint main(void) {{ {body}; return {STATUS}; }}"


def runtime(body, *flags, before=""):
    return compiled(runtime_source(body, before), "-fPIC", *flags, link=False)


def preloaded(package=PACKAGE, **settings):
    """The variables of a board that has the hook, and neither Python nor any command."""
    Path("tmp").mkdir(exist_ok=True)
    return {
        "LD_PRELOAD": f"{package}/lib/libperfzone_iree.so",
        "PATH": "",
        "TMPDIR": os.path.abspath("tmp"),
        **{f"IREE_HOOK_{name}": value for name, value in settings.items()},
    }


def csv_files(directory="csv"):
    return {file.name: file.read_bytes().decode() for file in sorted(Path(directory).iterdir())}


def csv_rows():
    lines = (text.splitlines(keepends=True) for text in csv_files().values())
    return [row for each in lines for row in csv.DictReader(each)]
