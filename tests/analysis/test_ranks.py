"""Jobs of several ranks: under real launchers, and from files with known answers."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from handmade import SHARED, File
from helpers import (
    MS,
    PERFZONE,
    ROOT,
    error_line,
    flat,
    mpiexec,
    needs,
    perfzone,
    python,
    rows,
    run,
    script,
    warnings_of,
)
from jobs import MPI_PREAMBLE, write_job

import perfzone as pz

# Sleeping stands for work, so that the answer does not depend on how many cores there are.
JOB = f"""{MPI_PREAMBLE}
for step in range(8):
    pz.frame()
    with pz.zone("step"):
        with pz.zone("work"):
            time.sleep(0.2 if world.rank == 2 else 0.001)
        with pz.zone("barrier"):
            wait_for_all()
pz.frame()
if world.rank == 0:
    with pz.zone("save"):
        pass
"""


with_real_mpi = needs("mpi4py")


def compared(*options, rec="rec"):
    return json.loads(perfzone("ranks", rec, "--format", "json", *options).stdout)


def by_name(found):
    return {zone["name"]: zone for zone in found["zones"]}


@with_real_mpi
@pytest.mark.parametrize("outermost", ["perfzone", "mpiexec", "the environment"])
def test_every_way_to_start_a_job_gives_one_recording_that_blames_the_late_rank(outermost):
    program = script(JOB)
    if outermost == "perfzone":
        report = perfzone("run", "-o", "rec", "--", *mpiexec(4), sys.executable, program).stderr
    elif outermost == "mpiexec":
        report = run([*mpiexec(4), *PERFZONE, "run", program]).stderr
        (made,) = Path().glob("program-hydra-*.pz")
        made.rename("rec")
    else:
        run([*mpiexec(4), sys.executable, program], env={"PERFZONE_OUTPUT": "rec"})
        report = perfzone("report", "rec").stdout
    assert report.count("The table adds up 4 ranks") == 1
    assert len(list(Path("rec").glob("*.pzr"))) == 4
    assert sorted(call["rank"] for call in rows(pz.load("rec"), "work")) == sorted([0, 1, 2, 3] * 8)

    found = compared()
    assert (found["straggler"]["rank"], found["straggler"]["zone"]) == (2, "work")
    assert [name for name, zone in by_name(found).items() if zone["waiting"]] == ["barrier"]
    assert by_name(found)["barrier"]["straggler"] == by_name(found)["work"]["straggler"] == 2
    assert [frame["straggler"] for frame in found["frames"]].count(2) >= 6
    save = by_name(found)["save"]
    assert (save["ranks"], save["absent"], save["min_ns"]) == (1, [1, 2, 3], save["max_ns"])


@with_real_mpi
def test_a_second_job_is_refused_in_the_same_directory():
    job = [*mpiexec(2), *PERFZONE, "run", "-o", "rec", script("with pz.zone('x'): pass")]
    run(job)
    assert "already holds another recording" in run(job, status=None).stderr
    assert flat(pz.load("rec"))["x"]["calls"] == 2


@with_real_mpi
def test_the_stencil_example_names_its_overloaded_rank():
    perfzone(
        "run", "-o", "rec", "--", *mpiexec(4), sys.executable, ROOT / "examples/stencil.py", 12
    )
    text = " ".join(perfzone("ranks", "rec").stdout.split())
    assert "Rank 1 (on " in text
    assert "mostly in compute" in text


@with_real_mpi
@pytest.mark.parametrize("early", ["with its disk", "inside a zone"])
def test_a_killed_rank_is_named_and_mpi_may_be_finalised_early(early):
    """The rank dies after the others have exited, or its launcher would kill them too."""
    program = script(f"""
    from mpi4py import MPI
    rank, pids = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.allgather(os.getpid())
    MPI.Finalize()

    def die():
        def is_running(pid):
            try:
                return open(f"/proc/{{pid}}/stat").read().split()[2] != "Z"
            except OSError:
                return False
        while any(map(is_running, pids[:3])):
            time.sleep(0.01)
        if {early == "with its disk"}:
            import glob
            os.remove(*glob.glob(f"rec/*-{{os.getpid()}}-*"))
        os.kill(os.getpid(), 9)

    with pz.zone("work"):
        time.sleep(0.01)
        if rank == 3:
            die()
    """)
    report = perfzone(
        "run", "-o", "rec", "--", *mpiexec(4), sys.executable, program, status=None
    ).stderr
    found = compared()
    work = by_name(found)["work"]
    assert (work["ranks"], work["min_ns"] >= 10 * MS) == (3, True)
    if early == "with its disk":
        assert found["missing"] == [3]
        assert "there is no file from rank 3" in report
    else:
        assert [rank["complete"] for rank in found["ranks"]] == [True, True, True, False]
        assert "the recording of rank 3 ends early" in found["warnings"][0]
        assert "rank 3 (process " in report


@with_real_mpi
@pytest.mark.parametrize("command", ["ranks", "report"])
def test_reading_under_mpiexec_shares_the_files_and_prints_once(command):
    write_job([[10, 20, 10, 10, 10]] * 4)
    Path("sitecustomize.py").write_text("""
import os, perfzone._replay as replay
def noting(read):
    def noted(reading, *rest):
        open(f"read-{os.environ['PMI_RANK']}-{os.path.basename(reading[0]).decode()}", "w").close()
        return read(reading, *rest)
    return noted
replay.pace, replay.summarize = noting(replay.pace), noting(replay.summarize)
""")
    printed = run([*mpiexec(2), *PERFZONE, command, "rec"], env={"PYTHONPATH": "."}).stdout
    assert printed == perfzone(command, "rec").stdout
    assert sorted(path.stem for path in Path().glob("read-*")) == [
        f"read-{each}" for each in ("0-0", "0-2", "0-4", "1-1", "1-3")
    ]


@needs("torch")
def test_torchrun_gives_one_recording():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    run([*torchrun, *local, script("with pz.zone('x'): pass")], env={"PERFZONE_OUTPUT": "rec"})
    assert sorted(call["rank"] for call in rows(pz.load("rec"))) == [0, 1]


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), 9)"])
def test_files_are_written_on_a_local_disk_and_moved_at_exit(ending):
    program = script(f"""
    import glob
    if not os.fork():
        with pz.zone("worker"):
            pass
        os._exit(0)
    os.wait()
    with pz.zone("main"):
        print(len(glob.glob("rec/*.pzr")), len(glob.glob(sys.argv[1] + "/*/*.pzr")), flush=True)
    {ending}
    """)
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else "."
    ) as local:
        assert (
            perfzone("run", "-o", "rec", "--local-dir", local, program, local, status=None).stdout
            == "0 2\n"
        )
        assert not os.listdir(local)
    assert sorted(flat(pz.load("rec"))) == ["main", "worker"]


def test_a_process_moves_its_own_file_and_does_without_a_missing_local_disk():
    for name, local in (("moved", os.getcwd()), ("direct", "/nowhere")):
        result = python(
            "with pz.zone('x'): pass", env={"PERFZONE_OUTPUT": name, "PERFZONE_LOCAL_DIR": local}
        )
        assert list(flat(pz.load(name))) == ["x"]
    assert "writing straight to the recording" in error_line(result)
    assert sorted(os.listdir()) == ["direct", "moved", "program.py"]


def test_frames_are_followed_when_another_thread_goes_on_to_mark_them():
    for rank, ms in enumerate((10, 30)):
        file = File()
        worker, shared = file.thread(1), file.thread(SHARED)
        for index in range(4):
            shared.frame(index, (1 + 100 * index) * MS, thread=int(index > 0))
            worker.call("work", (2 + 100 * index) * MS, (2 + 100 * index + ms) * MS)
        file.properties = [f"rank={rank} 2", "host=node"]
        file.write(f"rec/{rank}.pzr")
    assert [frame["max_busy_ns"] for frame in compared()["frames"]][-2:] == [30 * MS] * 2


def test_the_threads_of_a_jobs_ranks_are_not_taken_for_the_ranks():
    write_job([[10, 10, 40, 20]] * 3)
    found = json.loads(perfzone("ranks", "rec", "--threads", "--format", "json").stdout)
    assert [(each["rank"], each["pid"]) for each in found["ranks"]] == [
        (n, 100 + n) for n in range(4)
    ]
    assert perfzone("ranks", "rec", "--threads").stdout.startswith("4 threads in 4 processes")


def test_the_figures_of_a_known_job():
    write_job([[10, 10, 40, 20], [10, 50, 40, 20], [10, 10, 40, 20]])
    found = compared()
    assert by_name(found)["work"] == {
        "name": "work",
        "waiting": False,
        "ranks": 4,
        "absent": [],
        "calls": 12,
        "straggler": 2,
        "min_ns": 30 * MS,
        "mean_ns": 70 * MS,
        "max_ns": 120 * MS,
        "imbalance": 120 / 70 - 1,
    }
    assert found["straggler"] == {
        "rank": 2,
        "host": "node",
        "late_ns": pytest.approx(200 / 3 * MS),
        "zone": "work",
        "lines": [],
    }
    assert [(frame["straggler"], round(frame["imbalance"], 3)) for frame in found["frames"]] == [
        (2, 1),
        (1, 0.667),
        (2, 1),
    ]
    assert max(map(len, perfzone("ranks", "rec").stdout.splitlines())) <= 100


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("marked", [("work", "wait"), ("work",), ("wait",)])
@pytest.mark.parametrize("neighbours_only", [False, True])
def test_the_late_rank_is_blamed_whichever_zones_there_are(ranks, marked, neighbours_only):
    write_job([[10, 30, *[10] * (ranks - 2)]] * 70, marked=marked, neighbours_only=neighbours_only)
    found = compared()
    assert found["straggler"]["rank"] == 1
    waiting = [zone["name"] for zone in found["zones"] if zone["waiting"]]
    assert waiting == (["wait"] if "wait" in marked else [])
    assert {frame["straggler"] for frame in found["frames"]} == {1}


def test_an_even_job_has_no_straggler_and_waits_can_be_named():
    write_job([[100, 101, 100, 102]] * 5)
    assert "No rank holds up the others" in perfzone("ranks", "rec").stdout
    assert by_name(compared("--wait", "wait"))["wait"]["straggler"] == 3
    assert "no zone 'wiat' was recorded for --wait" in error_line(
        perfzone("ranks", "rec", "--wait", "wiat", status=2)
    )


def test_processes_with_no_launcher_are_compared_too():
    python(
        """
        for is_slow in (False, True, False):
            if not os.fork():
                with pz.zone("work"):
                    if is_slow:
                        time.sleep(0.3)
                os._exit(0)
            os.wait()
        """,
        env={"PERFZONE_OUTPUT": "rec"},
    )
    assert compared()["straggler"]["rank"] == 1
    assert not warnings_of(pz.load("rec"))


def test_large_files_are_read_side_by_side_with_the_same_result():
    python(
        """
        os.fork(), os.fork()
        for _ in range(150_000):
            with pz.zone("x"):
                pass
        try:
            while True: os.wait()
        except ChildProcessError:
            pass
        """,
        env={"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": "none"},
    )
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    printed = perfzone("report", "rec", "--format", "json").stdout
    assert printed == perfzone("report", "rec", "--format", "json", **one_core).stdout
    assert json.loads(printed)["calls"] == 600_000


def test_workers_that_leave_by_os_exit_have_not_ended_early():
    program = script("""
    for leaves_inside in (False, False, True):
        if not os.fork():
            with pz.zone("work"):
                pass
            with pz.zone("work"):
                if leaves_inside:
                    os._exit(0)
            os._exit(0)
        os.wait()
    """)
    perfzone("run", "-o", "rec", program)
    assert [rank["complete"] for rank in compared()["ranks"]][-3:] == [True, True, False]
