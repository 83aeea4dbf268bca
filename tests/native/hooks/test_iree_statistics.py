"""What IREE's hook prints and writes with no Python, and that `perfzone iree` gives the same."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import handmade
import pytest
from helpers import assert_in_some_run, perfzone, run
from iree_runtime import STATUS, csv_files, csv_rows, preloaded, runtime

from perfzone._base.text import byte_size, duration

pytestmark = pytest.mark.unsanitized

FIRST_EVENT = handmade.DEFAULT_SLOTS


def add_workgroups(file, thread, rows, name="matmul"):
    """Each row has a duration, and then a count or None for each event."""
    file.dispatches.add(name)
    for duration_ns, *counts in rows:
        thread.begin(name, thread.now + 1)
        for slot, count in enumerate(counts, start=FIRST_EVENT):
            if count is None:
                thread.gap(slot)
            else:
                thread.count(slot, count)
        thread.end(thread.now + duration_ns)


def reported(file, **settings):
    """The text and the files of a handmade recording, on which hook and command must agree."""
    file.write("handmade/process.pzr")
    # The hook records nothing itself, and finds the file among those of its recording.
    program = runtime('workgroup(6, 1, 0, 0), link("handmade/process.pzr", "rec/process.pzr")')
    environment = preloaded(OUTPUT_CSV="csv", SKIP_START_MS="1e9", **settings)
    os.mkdir("csv")
    by_hook = run([program], env=environment | {"PERFZONE_OUTPUT": "rec"}, status=STATUS)
    os.rename("csv", "hooks")
    os.mkdir("csv")
    variables = {name: value for name, value in environment.items() if "IREE" in name}
    by_command = perfzone("iree", "handmade", env=variables)
    files = csv_files()
    assert (by_hook.stdout, by_hook.stderr) == (by_command.stdout, by_command.stderr)
    assert csv_files("hooks") == files
    for directory in "csv", "hooks", "rec", "handmade":
        shutil.rmtree(directory)
    return by_hook.stdout, files


def test_known_workgroups_give_known_statistics_and_rows():
    file = handmade.File()
    file.events = ["bytes\0read-bytes", "cycles", "misses\0cache-misses"]
    worker = file.thread(name="iree-worker-0")
    worker.cpu(3, node=1)
    add_workgroups(file, worker, [(1000, 512, 40, 1), (2500, 1024, 30, None)])
    worker.cpu(2, node=0)
    add_workgroups(file, worker, [(3001, 2048, 20, 5), (4_000_000, 4096, 10, 9)], "softmax")
    worker.call("not a workgroup", 5_000_000, 6_000_000)
    worker.begin("matmul", 7_000_000)  # This one never ends.
    text, files = reported(file, BUCKET_COUNT="2")
    assert text.split("\n") == [
        "Dispatches:",
        "  softmax: 2 workgroups in 4.00ms",
        "  matmul: 2 workgroups in 3.50µs",
        "Statistics for thread iree-worker-0:",
        "  4 matching calls, of which:",
        "    2 calls on cpu 2",
        "    2 calls on cpu 3",
        "  duration_us:",
        "    mean: 1e+03",
        "    2-ile means: 1.75 2e+03",
        "  cycles:",
        "    mean: 25",
        "    2-ile means: 15 35",
        "  correlation of duration_us vs. cycles: -0.77",
        "  conditional probability of duration_us 2-ile (↓) given cycles 2-ile (→):",
        *("          0  1", "       0    ██", "       1 ██   ", ""),
        "  misses:",
        "    exact in 3 calls",
        "    mean: 5",
        "    2-ile means: 1 7",
        "  correlation of duration_us vs. misses: 0.87",
        "  conditional probability of duration_us 2-ile (↓) given misses 2-ile (→):",
        *("          0  1", "       0 ██   ", "       1    ██", ""),
        "  correlation of cycles vs. misses: -0.98",
        "  conditional probability of cycles 2-ile (↓) given misses 2-ile (→):",
        *("          0  1", "       0    ▆▅", "       1 ██ ▆▅", ""),
        "  bytes:",
        "    mean: 1.88KiB",
        "    2-ile means: 768B 3.00KiB",
        "  correlation of duration_us vs. bytes: 0.92",
        "  conditional probability of duration_us 2-ile (↓) given bytes 2-ile (→):",
        *("          0  1", "       0 ██   ", "       1    ██", "", ""),
    ]
    assert files == {
        "iree_hook_iree-worker-0.csv": "thread,cpu,node,duration_us,bytes,cycles,misses\n"
        "iree-worker-0,3,1,1,512,40,1\n"
        "iree-worker-0,3,1,2.5,1024,30,\n"
        "iree-worker-0,2,0,3.001,2048,20,5\n"
        "iree-worker-0,2,0,4000,4096,10,9\n"
    }


def test_the_reference_values_and_tables(golden):
    for case in golden("buckets.json")["cases"]:
        file = handmade.File()
        file.events = ["counter"]
        durations_ns = [us * 1000 for us in case["duration"]]
        add_workgroups(file, file.thread(), zip(durations_ns, case["counter"], strict=True))
        buckets, expected = case["bucket_count"], case["corrected"]
        text, _ = reported(file, BUCKET_COUNT=str(buckets))

        def figure(number, digits=3):
            return "undefined" if number is None else f"{number:.{digits}g}"

        for title, series in (
            ("duration_us", expected["duration"]),
            ("counter", expected["counter"]),
        ):
            means = " ".join(map(figure, series["bucket_means"]))
            mean = figure(series["mean"])
            assert f"  {title}:\n    mean: {mean}\n    {buckets}-ile means: {means}\n" in text
        assert f"duration_us vs. counter: {figure(expected['correlation'], 2)}\n" in text
        assert text.endswith(expected["table_text"]) == (expected["correlation"] is not None)


@pytest.mark.parametrize(("gamma", "shades"), [("1", "▁▁ ▆▆"), ("0.3", "▅▅ █▇"), ("2.5", "   ▄▃")])
def test_gamma_is_the_power_of_a_probability_that_is_shaded(gamma, shades):
    """The first column has the probabilities 1/4 and 3/4."""
    file = handmade.File()
    file.events = ["cycles"]
    add_workgroups(file, file.thread(), enumerate([1, 5, 6, 7, 2, 3, 4, 8], start=1))
    text, _ = reported(file, BUCKET_COUNT="2", GAMMA=gamma)
    assert " ".join(line[9:11] for line in text.splitlines()[-3:-1]) == shades


def test_times_and_sizes_read_as_in_every_other_report():
    numbers = [7, 999, 1000, 9994, 9996, 99_949, 99_951, 999_499, 999_501, 10**9, 10**12, 10**14]
    file = handmade.File()
    file.events = ["read-bytes"]
    for number in numbers:
        add_workgroups(file, file.thread(), [(number, number)], str(number))
    add_workgroups(file, file.thread(), [(1, 0)] * 1005, "many")
    text, _ = reported(file)
    for number in numbers:
        assert f"  {number}: 1 workgroup in {duration(number)}\n" in text
        assert f"  read-bytes:\n    mean: {byte_size(number)}\n" in text
    assert "  many: 1,005 workgroups in " in text


def test_a_count_that_waited_for_the_pmu_is_missing():
    file = handmade.File()
    file.events = ["cycles", "", ""]
    running, lost = FIRST_EVENT + 1, FIRST_EVENT + 2
    file.event_fields = {FIRST_EVENT: (0, running, 0, 0), running: (2, 0, 0, 0), lost: (3, 0, 0, 0)}
    add_workgroups(file, file.thread(name="t"), [(1000, 50, 1000, 0), (1000, 20, 400, 600)])
    text, files = reported(file)
    assert "  cycles:\n    exact in 1 calls\n    mean: 50\n" in text
    assert files["iree_hook_t.csv"].splitlines()[1:] == ["t,,,1,50", "t,,,1,"]


def test_awkward_names_stay_text_and_are_quoted_only_where_they_must_be():
    fields = {
        "plain name": ("plain_name", "plain name"),
        'a,"b"': ("a__b_", '"a,""b"""'),
        "../up": (".._up", "../up"),
        "two\nlines": ("two_lines", '"two\nlines"'),
        "\x1b[2J\x9b\u202e": ("__2J__", "\x1b[2J\x9b\u202e"),
        "=1+1": ("_1_1", "'=1+1"),
        "é": ("_", "é"),
        "/": ("_-2", "/"),
        "_-2": ("_-2-2", "_-2"),
        "x" * 250: ("x" * 200, "x" * 250),
    }
    file = handmade.File()
    file.events = ['a,"b\0cycles', "thread\0instructions"]
    for name in fields:
        add_workgroups(file, file.thread(name=name), [(1000, 1, 2)], name)
    text, files = reported(file)
    header = 'thread,cpu,node,duration_us,"a,""b",event.thread\n'
    assert files == {
        f"iree_hook_{stem}.csv": f"{header}{field},,,1,1,2\n" for stem, field in fields.values()
    }
    assert all(line.isprintable() for line in text.split("\n"))
    assert "Statistics for thread two\\nlines:\n" in text
    assert "  \\x1b[2J\\x9b\\u202e: 1 workgroup" in text


def test_a_running_program_has_its_faults_counted_for_each_workgroup():
    program = runtime("for (pages = 0; pages <= 40; pages += 10) workgroup(6, 1, 0, 0)")
    os.mkdir("csv")
    environment = preloaded(OUTPUT_CSV="csv", PERF_EVENT_TYPES="page-faults")

    def faults():
        assert "  5 matching calls" in run([program], env=environment, status=STATUS).stdout
        return [int(row["page-faults"]) for row in csv_rows()[2:]]

    assert_in_some_run(faults, [20, 30, 40])
    assert not os.listdir("tmp")


def test_a_real_recording_gives_the_command_the_same_text_and_files():
    program = runtime(
        'names[1] = "bad \\xff"; workers(); if (!fork()) return work_as("\\xfe"), 0; wait(0)'
    )
    os.mkdir("csv")
    settings = {"OUTPUT_CSV": "csv", "PERF_EVENT_TYPES": "io,f=faults,context-switches,cpu-clock"}
    recording = {"PERFZONE_OUTPUT": "rec", "PERFZONE_SCOPE": "process"}
    text = run([program], env=preloaded(**settings) | recording, status=STATUS).stdout
    os.rename("csv", "hooks")
    os.mkdir("csv")
    variables = {f"IREE_HOOK_{name}": value for name, value in settings.items()}
    assert perfzone("iree", "rec", env=variables).stdout == text
    assert csv_files() == csv_files("hooks")
    assert "  bad \\xff: 12 workgroups in " in text
    assert "Statistics for thread \\xfe:\n" in text
    assert list(csv_rows()[0])[4:6] == ["context-switches", "cpu-clock"]


# This makes the machine seem to have 32 MiB of memory.
SMALL_BOARD = """
long __sysconf(int);
long sysconf(int name)
{
    return name == _SC_PHYS_PAGES ? (32 << 20) / __sysconf(_SC_PAGESIZE) : __sysconf(name);
}
"""
MANY = "for (int call = 0; call < 400000; call++) workgroup(6, 1, 0, 0)"


def test_a_small_board_keeps_the_newest_workgroups_and_says_so():
    program = runtime(MANY, "-rdynamic", before=SMALL_BOARD)
    result = run([program], env=preloaded(), status=STATUS)
    (calls,) = re.findall(r"(\d+) matching calls", result.stdout)
    assert 0 < int(calls) < (2 << 20) // 16
    assert "covers only the newest workgroups" in result.stderr
    whole = run([program], env=preloaded() | {"PERFZONE_MAX_SIZE": "1G"}, status=STATUS)
    assert "  first: 400,000 workgroups in " in whole.stdout


def test_without_the_memory_for_the_statistics_the_recording_is_kept():
    program = runtime(f"{MANY}; setrlimit(RLIMIT_DATA, &(struct rlimit){{4 << 20, 4 << 20}})")
    result = run([program], env=preloaded(), status=STATUS)
    assert "Cannot allocate memory" in result.stderr
    (kept,) = Path("tmp").absolute().iterdir()
    assert f"run: perfzone iree '{kept}'" in result.stderr
    assert "  400000 matching calls" in perfzone("iree", kept).stdout


def test_a_closed_pipe_or_a_full_disk_leaves_the_programs_status_alone():
    program = runtime('pthread_setname_np(pthread_self(), "main"), workgroup(6, 1, 0, 0)')
    os.mkdir("csv")
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
    assert not run([program], env=preloaded(OUTPUT_CSV="csv"), status=STATUS, **streams).stderr
    os.close(writer)
    assert len(csv_rows()) == 1

    os.remove("csv/iree_hook_main.csv")
    os.symlink("/dev/full", "csv/iree_hook_main.csv")
    result = run([program], env=preloaded(OUTPUT_CSV="csv"), status=STATUS)
    assert "cannot write csv/iree_hook_main.csv: No space left on device" in result.stderr
    (kept,) = Path("tmp").iterdir()
    refused = perfzone("iree", kept, env={"IREE_HOOK_OUTPUT_CSV": "csv"}, status=2)
    assert "No space left on device" in refused.stderr


@pytest.mark.extras
@pytest.mark.skipif(
    not os.path.exists("/usr/share/i18n/locales/de_DE"), reason="it needs `locales`"
)
def test_a_locale_with_a_decimal_comma_changes_nothing():
    run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./de_DE"])
    program = runtime('setlocale(LC_ALL, "de_DE"), workers(), printf("%g\\n", 0.5)')
    environment = preloaded(GAMMA="0.25") | {"LOCPATH": os.getcwd()}
    result = run([program], env=environment, status=STATUS)
    first, rest = result.stdout.split("\n", 1)
    assert (first, result.stderr) == ("0,5", "")
    assert re.search(r"\d\.\d", rest)
    assert not re.search(r"\d,\d", rest)
