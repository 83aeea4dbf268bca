"""The file of samples of a real run: at its size limit, while it is live, and after a kill."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from helpers import PERFZONE, compiled, flat, wait_for, warnings_of

import perfzone as pz
from perfzone.recording.directory import Source, copy_into
from perfzone.recording.stacks import read_stacks

# It obeys letters. A slow call lasts until the next one, and prints the time just outside and
# just inside each of its ends.
PROGRAM = """
    #include <perfzone.h>
    #include <poll.h>
    #include <stdio.h>
    #include <time.h>
    #include <unistd.h>

    static char next_letter(void)
    {
        char letter = 0;
        return read(0, &letter, 1) == 1 ? letter : 0;
    }

    static void print_time(void)
    {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%lld\\n", now.tv_sec * 1000000000LL + now.tv_nsec);
        fflush(stdout);
    }

    static void slow(void)
    {
        PZ_ZONE("slow");
        print_time();
        next_letter();
        print_time();
    }

    int main(void)
    {
        for (char letter; (letter = next_letter());) {
            if (letter == 's') {
                print_time();
                slow();
                print_time();
            }
            for (int at = 0; letter == 'f' && at < 100000; at++) {
                PZ_ZONE("filler");
            }
            while (letter == 'b' && !poll(&(struct pollfd){.events = POLLIN}, 1, 0))
                continue;
        }
    }
"""


@contextlib.contextmanager
def running(*options):
    command = [*PERFZONE, "run", "-o", "rec", *options, "--", compiled(PROGRAM)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        yield process


def samples_when(condition):
    def look():
        stacks = read_stacks(Source(Path("rec")))[0] if Path("rec").exists() else []
        return stacks[0] if stacks and condition(stacks[0]) else None

    return wait_for(look)


def between(stacks, from_ns, to_ns=2**62):
    starts_ns = stacks.samples["from_ns"]
    return stacks.samples[(starts_ns >= from_ns) & (starts_ns <= to_ns)]


def wholly_after(stacks, time_ns):
    return stacks.samples[stacks.samples["from_ns"] - stacks.samples["weight_ns"] > time_ns]


def try_slow_call(process, durations_ns):
    """Returns its span and its samples, or None if the sampler was too starved to cover it.

    Each try lasts longer than those before it, so that the last is the slowest.
    """
    process.stdin.write(b"s")
    before_ns, from_ns = (int(process.stdout.readline()) for _ in range(2))
    samples_when(lambda stacks: between(stacks, from_ns)["waiting"].any())
    wait_for(lambda: time.monotonic_ns() - from_ns > max(durations_ns))
    process.stdin.write(b".")
    to_ns, after_ns = (int(process.stdout.readline()) for _ in range(2))
    durations_ns.append(after_ns - before_ns)
    stacks = samples_when(lambda stacks: len(between(stacks, after_ns)))
    is_small = len(between(stacks, before_ns, after_ns)) < 50
    if is_small and stacks.is_watched(stacks.pid, before_ns, after_ns):
        return (from_ns, to_ns), states_between(stacks, from_ns, to_ns)
    return None


def states_between(stacks, from_ns, to_ns):
    return [(run["from_ns"], stacks.state(run)) for run in between(stacks, from_ns, to_ns)]


def test_both_files_stay_within_the_limit_and_an_early_slow_call_keeps_its_samples():
    with running("--max-size", "1M", "--stacks", "4000") as process:
        samples_when(lambda stacks: True)
        durations_ns = [0]
        span, states = wait_for(lambda: try_slow_call(process, durations_ns))
        process.stdin.write(b"fb")
        wait_for(has_all_fillers)
        # No call is open now, so the limit has no reason to keep the next sample.
        busy_ns = time.monotonic_ns()
        stacks = samples_when(lambda stacks: len(wholly_after(stacks, busy_ns)))
        next_ns = wholly_after(stacks, busy_ns)["from_ns"][0]
        samples_when(lambda stacks: not len(between(stacks, next_ns, next_ns)))
    assert process.returncode == 0
    assert sum(file.stat().st_size for file in Path("rec").iterdir()) <= 1 << 20

    rec = pz.load("rec")
    assert rec.report().as_dict()["retained_calls"] < flat(rec)["filler"]["calls"] == 100_000
    assert any("reached their share of --max-size" in each for each in warnings_of(rec))
    (stacks,), warnings = read_stacks(Source(Path("rec")))
    assert stacks.is_watched(stacks.pid, *span)
    assert (states_between(stacks, *span), warnings) == (states, [])


def has_all_fillers():
    return flat(pz.load("rec")).get("filler", {}).get("calls") == 100_000


def test_samples_survive_a_kill_and_a_copy_of_a_live_file_is_whole():
    with running("--stacks", "1000") as process:
        samples_when(lambda stacks: True)
        process.stdin.write(b"s")
        from_ns = int(process.stdout.readline())
        live = samples_when(lambda stacks: between(stacks, from_ns)["waiting"].any())
        Path("copy").mkdir()
        copy_into(Source(Path("rec")), Path("copy"))
        os.kill(live.pid, signal.SIGKILL)
    assert live.is_live
    for name in ("rec", "copy"):
        source = Source(Path(name))
        (stacks,), warnings = read_stacks(source)
        assert set(live.samples.tolist()) <= set(stacks.samples.tolist())
        assert stacks.header.status.is_closed
        assert not any("sampler died" in each for each in source.survey_samples().warnings)
        assert warnings == []
