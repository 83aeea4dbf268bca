"""Every process of a program lands in its one recording."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import flat, outline, perfzone, python, recorded, rows, script, wait_for, warnings_of

import perfzone as pz

WORKERS = """
    import contextlib, mmap, multiprocessing, signal, subprocess
    def handlers():
        return [str(signal.getsignal(number)) for number in range(1, 32)]
    def work(number):
        with pz.zone("work", number=number):
            with mmap.mmap(-1, 300 * mmap.PAGESIZE) as pages:
                pages[:: mmap.PAGESIZE] = bytes(300)
    def main(method):
        os.chdir("/")
        with pz.zone("parent"):
            if method == "subprocess":
                for number in range(6):
                    subprocess.run([sys.executable, __file__, "child", str(number)], check=True)
            else:
                with multiprocessing.get_context(method).Pool(2) as pool:  # terminates them
                    pool.map(work, range(6), 1)
    if __name__ == "__main__":
        if sys.argv[1] == "child":
            work(int(sys.argv[2]))
        else:
            before = handlers()
            with pz.record(sys.argv[2]) if sys.argv[2:] else contextlib.nullcontext():
                main(sys.argv[1])
                assert handlers() == before
"""


@pytest.mark.parametrize("start", ["run", "record"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver", "subprocess"])
def test_every_call_of_every_worker_appears_once(method, start):
    program = script(WORKERS)
    if start == "run":
        perfzone("run", "-o", "rec", program, method)
    else:
        subprocess.run([sys.executable, program, method, "rec"], check=True, timeout=60)
    rec = pz.load("rec")
    assert outline(rec) == ["parent"] + ["work"] * 6
    parent, *work = rows(rec)
    assert sorted(call["tag.number"] for call in work) == list(range(6))
    assert all(call["pid"] != parent["pid"] and call["page-faults"] >= 300 for call in work)
    assert len({call["call_id"] for call in rows(rec)}) == 7
    assert not warnings_of(rec)


@pytest.mark.parametrize("server_first", [True, False])
def test_a_fork_server_serves_one_recording_after_another(server_first):
    result = python(f"""
        import multiprocessing
        def work(name):
            with pz.zone(name):
                pass
        def in_worker(name):
            worker = multiprocessing.get_context("forkserver").Process(target=work, args=[name])
            worker.start()
            worker.join()
        if __name__ == "__main__":
            if {server_first}:
                in_worker("before")
            for name in ("one", "two"):
                with pz.record(name):
                    in_worker(name)
                in_worker("between")
    """)
    assert not result.stderr
    assert [outline(pz.load(name)) for name in ("one", "two")] == [["one"], ["two"]]


def test_forking_beside_busy_threads_never_deadlocks():
    rec = recorded("""
        import threading, warnings
        warnings.simplefilter("ignore")
        done = []
        def busy():
            while not done:
                with pz.zone("busy"):
                    pz.set_attrs(at=1)
        sys.setswitchinterval(1e-4)
        threading.Thread(target=busy).start()
        with pz.zone("parent"):
            for _ in range(50):
                if not (pid := os.fork()):
                    with pz.zone("child"):
                        pass
                    os._exit(0)
                os.waitpid(pid, 0)
        done.append(True)
    """)
    assert (flat(rec)["parent"]["calls"], flat(rec)["child"]["calls"]) == (1, 50)


def test_a_child_that_leaves_its_parents_zone_does_not_repeat_it():
    rec = recorded("""
        with pz.zone("both"):
            pid = os.fork()
        if pid:
            os.waitpid(pid, 0)
    """)
    assert outline(rec) == ["both"]
    assert not warnings_of(rec)


def test_the_report_names_each_process_that_ended_inside_zones():
    rec = recorded("""
        for name in ("first", "second"):
            if not (pid := os.fork()):
                with pz.zone(name), pz.zone("step"):
                    os.kill(os.getpid(), 9)
            os.waitpid(pid, 0)
    """)
    for name, warning in zip(("first", "second"), warnings_of(rec), strict=True):
        assert f"process {rows(rec, name)[0]['pid']} ended inside {name} > step" in warning


@pytest.mark.unsanitized
def test_killing_at_any_moment_loses_no_finished_call():
    """Each victim counts its finished calls in shared memory. Half have a size limit."""
    result = python(
        """
        import mmap, random, shutil, perfzone._api.record_block, perfzone.render.json.report
        finished = memoryview(mmap.mmap(-1, 8)).cast("q")
        generator, aggregated = random.Random(1), 0
        for attempt in range(200):
            finished[0] = 0
            if not (pid := os.fork()):
                with pz.record("rec", max_size="1M" if attempt % 2 else None), pz.zone("main"):
                    while True:
                        with pz.zone("step", number=finished[0]):
                            pass
                        finished[0] += 1
            # The limit comes after some 20,000 calls, however long a machine takes over them.
            least = 40_000 if attempt % 4 == 1 else 1
            while finished[0] < least:
                time.sleep(0.0005)
            time.sleep(generator.uniform(0, 0.005))
            os.kill(pid, 9)
            os.waitpid(pid, 0)
            report = pz.load("rec").report().as_dict()
            assert report["calls"] - finished[0] in (0, 1), (attempt, finished[0], report)
            assert "ended inside main" in " ".join(report["warnings"]), report
            assert "damaged" not in " ".join(report["warnings"]), report
            aggregated += report["retained_calls"] < report["calls"]
            shutil.rmtree("rec")
        print(aggregated)
    """,
        timeout=280,
    )
    assert int(result.stdout) >= 50


@pytest.mark.parametrize("max_size", ["1G", "8M"])
def test_a_recording_can_be_read_while_it_is_written(max_size):
    program = script("""
        import itertools
        allowed = 0
        with pz.zone("main"):
            for number in itertools.count():
                while number >= allowed:
                    allowed = int(input())
                with pz.zone("step", number=number, padding="x" * 200):
                    if number % 100 == 0:
                        time.sleep(0.0005)
    """)
    options = {"PERFZONE_OUTPUT": "rec", "PERFZONE_MAX_SIZE": max_size}
    how = {"env": {**os.environ, **options}, "stdin": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, program], **how) as writer:
        try:
            wait_for(lambda: list(Path().glob("rec/*.pzr")))
            rec, seen = pz.load("rec"), 0
            while seen < 70_000:
                # The writer is kept from going right round its file while the reader is stalled.
                print(seen + 8000, file=writer.stdin, flush=True)
                report = rec.report().as_dict()
                assert report["processes"][0]["state"] == "running"
                assert not warnings_of(rec)
                assert report["calls"] >= seen
                seen = report["calls"]
                table = rec.calls("step")
                numbers = table["tag.number"].drop_null().to_pylist()[-1000:] if seen else []
                assert numbers == list(range(numbers[0], numbers[-1] + 1)) if numbers else not seen
            assert "(still recording)" in perfzone("report", "rec").stdout
        finally:
            writer.kill()
    assert "ended inside main" in warnings_of(rec)[0]
