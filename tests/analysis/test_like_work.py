"""`ranks` compares only the processes or threads that do the same work."""

import json

import pytest
from handmade import File
from helpers import MS, perfzone, python


def compared(*options):
    return json.loads(perfzone("ranks", "rec", "--format", "json", *options).stdout)


def printed(*options):
    return " ".join(perfzone("ranks", "rec", *options).stdout.split())


def groups(found):
    return sorted(group["members"] for group in found["groups"])


def straggler(found):
    return found["straggler"] and (found["straggler"]["rank"], found["straggler"]["zone"])


def write_calls(thread, *runs, start_ms=1):
    """Each run is a path of zones such as "main/load", a number of calls, and each one's ms."""
    clock = start_ms * MS
    for path, count, ms in runs:
        for _ in range(count):
            for name in path.split("/"):
                thread.begin(name, clock)
            clock += ms * MS
            for _ in path.split("/"):
                thread.end(clock)


def write_processes(*processes, are_ranks=False):
    for number, runs in enumerate(processes):
        file = File(pid=100 + number, start_wall_ns=10**18 + number)
        file.properties = ["host=node", *[f"rank={number} {len(processes)}"] * are_ranks]
        write_calls(file.thread(), *runs)
        file.write(f"rec/{number}.pzr")


def write_threads(*threads, name="process", pid=100):
    file = File(pid=pid, start_wall_ns=10**18 + pid)
    for number, runs in enumerate(threads):
        write_calls(file.thread(name=f"worker-{number}"), *runs)
    file.write(f"rec/{name}.pzr")


@pytest.mark.parametrize("are_ranks", [False, True])
@pytest.mark.parametrize(
    ("trainer", "loader"),
    [
        ([("wait", 60, 20)], "fetch"),
        ([("fetch", 1, 20), ("wait", 60, 20)], "fetch"),
        ([("main/wait", 60, 20)], "main/fetch"),
        ([("copy", 60, 10), ("wait", 60, 10)], "fetch/copy"),
    ],
    ids=["other zones", "one look at the data", "the same main", "the same library"],
)
def test_a_trainer_is_not_compared_with_its_loaders(trainer, loader, are_ranks):
    write_processes(trainer, [(loader, 30, 20)], [(loader, 30, 20)], are_ranks=are_ranks)
    found = compared()
    assert (groups(found), straggler(found)) == ([[0], [1, 2]], None)
    assert [rank["busy_ns"] for rank in found["ranks"]] == [None, 600 * MS, 600 * MS]
    assert "Ranks 1, 2 do the same work" in printed()


def test_a_slow_loader_is_named_among_the_loaders():
    write_processes([("wait", 60, 40)], *([("fetch", 30, ms)] for ms in (10, 10, 40)))
    found = compared()
    assert (straggler(found), found["straggler"]["late_ns"]) == ((3, "fetch"), 900 * MS)
    assert [zone["name"] for zone in found["groups"][0]["zones"]] == ["fetch"]


def test_a_zone_of_two_groups_is_listed_once_with_no_imbalance_between_them():
    write_processes([("fetch", 1, 20), ("wait", 60, 20)], *[[("fetch", 30, 20)]] * 2)
    (fetch,) = (zone for zone in compared()["zones"] if zone["name"] == "fetch")
    assert (fetch["calls"], fetch["min_ns"], fetch["max_ns"]) == (61, 20 * MS, 600 * MS)
    assert (fetch["imbalance"], fetch["straggler"]) == (0, None)


def test_processes_with_nothing_in_common_are_not_compared():
    write_processes([("wait", 60, 20)], [("fetch", 30, 20)])
    assert "No two ranks do the same work" in printed()


@pytest.mark.parametrize(("are_ranks", "named"), [(True, (0, "more")), (False, None)])
def test_a_zone_that_one_alone_has_is_work_for_a_rank_but_may_be_a_parents_wait(are_ranks, named):
    work = ("work", 30, 10)
    write_processes([work, ("more", 1, 3000)], [work], [work], are_ranks=are_ranks)
    found = compared()
    assert (groups(found), straggler(found)) == ([[0, 1, 2]], named)


def test_stages_that_wait_for_each_other_are_compared_whatever_they_do():
    quick = [("read", 1, 10), ("barrier", 1, 31)] * 30
    slow = [("decode", 1, 40), ("barrier", 1, 1)] * 30
    write_processes(quick, slow, are_ranks=True)
    assert straggler(compared()) == (1, "decode")


def test_a_brief_zone_is_no_wait_for_being_longer_in_whoever_is_ahead():
    loader = [("fetch/copy", 1, 3), ("fetch", 1, 20)] * 30
    write_processes([("wait", 1, 28), ("copy", 1, 1)] * 30, loader, loader)
    found = compared()
    assert [zone["name"] for zone in found["zones"] if zone["waiting"]] == []
    assert groups(found) == [[0], [1, 2]]


def test_one_idle_rank_makes_no_straggler_of_the_others():
    write_processes(*([("work", 30, ms)] for ms in (2, 30, 30, 30)), are_ranks=True)
    found = compared()
    assert (straggler(found), found["zones"][0]["straggler"]) == (None, None)


def test_a_real_pool_does_not_blame_the_parent_that_waits_for_it():
    python(
        """
        import multiprocessing

        def fetch(_):
            with pz.zone("fetch"):
                time.sleep(0.002)

        with multiprocessing.get_context("fork").Pool(1) as pool:
            for item in range(20):
                with pz.zone("wait"):
                    pool.apply(fetch, (item,))
            pool.close()
            pool.join()
        """,
        env={"PERFZONE_OUTPUT": "rec"},
    )
    found = compared()
    assert (groups(found), straggler(found)) == ([[0], [1]], None)


def test_the_figures_of_known_threads():
    main = [("solve/work", 20, 10), ("save", 1, 2000)]
    write_threads(main, [("work", 20, 10)], [("work", 20, 40)], [("poll", 20, 100)])
    found = compared("--threads")
    assert (groups(found), straggler(found)) == ([[0, 1, 2], [3]], (2, "work"))
    assert found["straggler"]["late_ns"] == 600 * MS
    assert [(rank["thread"], rank["tid"], rank["busy_ns"]) for rank in found["ranks"]] == [
        ("worker-0", 101, 200 * MS),
        ("worker-1", 102, 200 * MS),
        ("worker-2", 103, 800 * MS),
        ("worker-3", 104, None),
    ]
    (work,) = (zone for zone in found["zones"] if zone["name"] == "work")
    assert (work["ranks"], work["imbalance"], work["straggler"]) == (3, 1, 2)
    assert "Thread 2 (worker-2, in process 100) is the straggler" in printed("--threads")
    assert "--threads" in printed()


def test_threads_are_compared_only_within_their_process():
    write_threads([("work", 20, 10)], [("work", 20, 10)], name="quick")
    write_threads([("work", 20, 50)], [("work", 20, 50)], name="slow", pid=101)
    found = compared("--threads")
    assert (groups(found), straggler(found)) == ([[0, 1], [2, 3]], None)


def test_a_thread_is_not_compared_with_those_that_came_before_it():
    file = File()
    for start_ms, ms in ((1, 10), (1, 10), (1000, 50), (1000, 50)):
        write_calls(file.thread(), ("work", 20, ms), start_ms=start_ms)
    file.write("rec/process.pzr")
    found = compared("--threads")
    assert (groups(found), straggler(found)) == ([[0, 1], [2, 3]], None)


@pytest.mark.parametrize(("limit", "most"), [("1G", 512), ("1M", 64)])
def test_threads_past_the_limit_are_left_out_and_the_rest_are_whole(limit, most):
    python(
        """
        import threading

        def work():
            for _ in range(200):
                with pz.zone("work"):
                    pass

        for _ in range(520):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        """,
        env={"PERFZONE_OUTPUT": "rec", "PERFZONE_MAX_SIZE": limit, "PERFZONE_NO_GC": "1"},
    )
    found = compared("--threads")
    assert len(found["ranks"]) == most
    assert [zone["calls"] for zone in found["zones"]] == [200 * most]
    assert f"only {most} of them are compared" in found["warnings"][0]
    assert len(perfzone("ranks", "rec", "--threads").stdout.splitlines()) < 50
