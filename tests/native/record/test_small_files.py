"""A process that made few calls leaves a small file, which reads as the large one would."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import flat, perfzone, python, recorded, rows, script, wait_for, warnings_of

import perfzone as pz

FEW_KIB = 8192


def sizes():
    return [file.stat().st_size for file in Path("rec").glob("*.pzr")]


@pytest.mark.parametrize("mode", ["mapped", "buffered"])
def test_one_call_takes_a_few_kibibytes(mode):
    rec = recorded("with pz.zone('x', size=0): pass", env={"PERFZONE_WRITE": mode})
    assert [call["tag.size"] for call in rows(rec)] == [0]
    assert not warnings_of(rec)
    assert sum(file.stat().st_size for file in Path("rec").iterdir()) < FEW_KIB


WORKERS = """
    import contextlib
    with pz.record("rec") if sys.argv[1:] else contextlib.nullcontext():
        for number in range(5):
            if not os.fork():
                with pz.zone("work", number=number):
                    pass
                os._exit(0)
            os.wait()
"""


@pytest.mark.parametrize("start", ["run", "local", "variable", "record"])
def test_workers_that_never_close_their_files_leave_small_ones_too(start):
    if start == "variable":
        python(WORKERS, env={"PERFZONE_OUTPUT": "rec"})
    elif start == "record":
        subprocess.run([sys.executable, script(WORKERS), "record"], check=True, timeout=60)
    else:
        local = ["--local-dir", "."] if start == "local" else []
        perfzone("run", "-o", "rec", *local, script(WORKERS + "    os._exit(0)"))
    rec = pz.load("rec")
    assert [call["tag.number"] for call in rows(rec)] == list(range(5))
    assert not warnings_of(rec)
    assert len(sizes()) == 6
    assert max(sizes()) < FEW_KIB


def test_a_block_for_each_thread_costs_only_its_records():
    rec = recorded("""
        import threading
        barrier = threading.Barrier(20)
        def work():
            with pz.zone("work"):
                barrier.wait()
        for _ in range(20):
            threading.Thread(target=work).start()
    """)
    assert flat(rec)["work"]["calls"] == 20
    assert sizes()[0] < 4 * FEW_KIB


def test_a_child_that_outlives_its_parent_keeps_its_file():
    python(
        """
        reading, writing = os.pipe()
        if os.fork():
            os.read(reading, 1)
            sys.exit()
        parent = os.getppid()
        with pz.zone("before"):
            os.write(writing, b"!")
        while os.getppid() == parent:
            time.sleep(0.005)
        with pz.zone("after"):
            pass
        os._exit(0)
        """,
        env={"PERFZONE_OUTPUT": "rec"},
    )
    wait_for(lambda: "after" in flat(pz.load("rec")))
    assert not warnings_of(pz.load("rec"))


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_a_small_file_that_changes_its_length_or_index_is_never_read_as_whole(ending):
    perfzone("run", "-o", "rec", script(f"with pz.zone('x'): pass\n{ending}"))
    (file,) = Path("rec").glob("*.pzr")
    good = file.read_bytes()
    assert len(good) < FEW_KIB
    cut = [good[:size] for size in range(0, len(good), 52)]
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(128, 272, 8)]
    for content in [*cut, *flipped, good[:-1], good + bytes(8)]:
        file.write_bytes(content)
        try:
            problems = warnings_of(pz.load("rec"))
        except pz.RecordingError as error:
            problems = [str(error)]
        assert any(file.name in problem for problem in problems), len(content)
