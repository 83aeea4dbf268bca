"""The recorder under ThreadSanitizer, with native threads, which no interpreter lock holds back."""

import platform

import pytest
from helpers import flat, run, with_recorder

import perfzone as pz

# It builds the whole recorder afresh, and no Python runs in it.
pytestmark = [pytest.mark.extras, pytest.mark.unsanitized]

PROGRAM = """
    #include <perfzone.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <unistd.h>

    #include "record/private.h"

    static int done;

    static void *briefly(void *name)
    {
        pz_end(pz_begin(name));
        return NULL;
    }

    static void *work(void *unused)
    {
        struct pz_value tag = {pz_private_string((struct pz_text){"n", 1}), PZ_INT, 1, NULL};
        struct pz_value trial = {pz_private_string((struct pz_text){"trial", 5}), PZ_INT, 0, NULL};
        for (unsigned at = 0; !pz_load(&done); at++) {
            PZ_ZONE("shared");
            pz_private_annotate(PZ_TAG, &tag);
            if (at % 1000)
                continue;
            char name[16];
            pthread_t thread;
            sprintf(name, "made %u", at / 1000 % 50);
            pthread_create(&thread, NULL, briefly, name);
            pthread_join(thread, NULL);
            trial.bits = at / 1000;
            pz_private_set_attr(&trial);
        }
        return unused;
    }

    int main(void)
    {
        pthread_t threads[8];
        for (int at = 0; at < 8; at++)
            pthread_create(&threads[at], NULL, work, NULL);
        for (int at = 0; at < 10; at++) {
            char directory[16];
            struct pz_error error;
            sprintf(directory, "rec%d", at);
            const char *events = at % 3 ? "minor-faults,cpu-clock,sched" : "";
            const char *scope = at % 3 == 2 ? "process" : "";
            struct pz_option given[] = {
                {"PERFZONE_OUTPUT", directory}, {"PERFZONE_EVENTS", events},
                {"PERFZONE_MAX_SIZE", "2M"}, {"PERFZONE_SCOPE", scope},
                {"PERFZONE_GROUP_SIZE", "2"}};
            struct pz_options options = {.given = given, .count = 5};
            if (!pz_private_start(&options, &error))
                return 1;
            usleep(at == 9 ? 1500000 : 30000);
            pz_private_set_enabled(false);
            pz_private_set_enabled(true);
            pz_private_stop();
        }
        pz_store(&done, 1);
        for (int at = 0; at < 8; at++)
            pthread_join(threads[at], NULL);
    }
"""


def test_starting_stopping_and_aggregating_race_with_no_thread():
    program = with_recorder(PROGRAM, "-O1", "-g1", "-fsanitize=thread", "-Wno-tsan")
    # The sanitizer's run time needs the address space laid out as it expects.
    result = run(["setarch", platform.machine(), "--addr-no-randomize", program])
    assert "ThreadSanitizer" not in result.stderr
    assert flat(pz.load("rec9"))["shared"]["calls"] > 1000
