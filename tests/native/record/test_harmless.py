"""C programs in odd circumstances, which must end as they would unrecorded."""

import pytest
from helpers import compiled, row, run, warnings_of

import perfzone as pz

HEADERS = "perfzone pthread signal stdlib sys/prctl sys/resource unistd"
RECORDING = {"PERFZONE_OUTPUT": "rec"}


def program(source):
    return compiled("".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + source)


@pytest.mark.unsanitized
def test_a_signal_handler_may_exit_while_the_recorder_holds_its_lock():
    """The recorder calls this pwrite to copy a block."""
    exiting = program("""
    static volatile int armed;
    static void leave(int number) { exit(number); }
    ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
    {
        if (armed)
            raise(SIGTERM);
        return lseek(fd, offset, SEEK_SET) < 0 ? -1 : write(fd, bytes, size);
    }
    int main(void)
    {
        signal(SIGTERM, leave);
        for (int call = 0;; armed = ++call > 100) {
            PZ_ZONE("zone");
        }
    }""")
    run([exiting], env=RECORDING, status=15, timeout=30)
    assert len(pz.load("rec").calls()) > 100


@pytest.mark.parametrize(
    "trap",
    [
        "int ends[2]; if (!pipe(ends)) dup2(ends[1], 2), close(ends[0])",
        "setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0})",
    ],
    ids=["SIGPIPE", "SIGXFSZ"],
)
def test_a_write_that_fails_raises_no_signal(trap):
    source = f"""int main(void)
    {{
        signal(SIGPIPE, SIG_DFL), signal(SIGXFSZ, SIG_DFL);
        {trap};
        pz_call call = pz_begin("zone");
        pz_end(call), pz_end(call);
        return 7;
    }}"""
    run([program(source)], env=RECORDING, status=7)


def test_the_file_does_not_take_the_place_of_a_closed_standard_output():
    closing = program("""int main(void)
    {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        close(1);
        PZ_ZONE("zone");
        return write(1, "the program's own log", 21) > 0;
    }""")
    run([closing], env=RECORDING)
    assert row(pz.load("rec"), "zone")["status"] == "ok"


@pytest.mark.unsanitized
def test_the_first_zone_fits_the_smallest_stack():
    small = program("""
    static void *work(void *unused) { PZ_ZONE("zone"); return unused; }
    int main(void)
    {
        pthread_t thread;
        pthread_attr_t how;
        pthread_attr_init(&how), pthread_attr_setstacksize(&how, sysconf(_SC_THREAD_STACK_MIN));
        return pthread_create(&thread, &how, work, NULL) || pthread_join(thread, NULL);
    }""")
    run([small], env=RECORDING)
    assert row(pz.load("rec"), "zone")["status"] == "ok"


def test_counters_that_the_program_switches_off_are_not_read_as_zero():
    switching = program("""
    static void nap(const char *name) { pz_call call = pz_begin(name); usleep(9000); pz_end(call); }
    int main(void)
    {
        nap("before"), prctl(PR_TASK_PERF_EVENTS_DISABLE);
        nap("off"), prctl(PR_TASK_PERF_EVENTS_ENABLE);
        nap("after");
    }""")
    run([switching], env={**RECORDING, "PERFZONE_EVENTS": "cpu-clock"})
    rec = pz.load("rec")
    before, off, after = rec.calls()["context-switches"].to_pylist()
    assert before > 0 < after
    assert off != 0 != row(rec, "off")["cpu-clock"]
    assert any("prctl" in warning for warning in warnings_of(rec)) == (off is None)
