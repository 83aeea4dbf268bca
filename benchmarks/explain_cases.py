"""The cases that explain_accuracy.py plants, with what `explain` must and may say of each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from planted import ANSWERS

Answer = tuple[str, str]  # the kind and the name of a cause

BLOCKED, PREEMPTED = ANSWERS["sleep"], ANSWERS["rival"]
CHILDREN = (("child", "load"), ("child", "decode"))
ALLOCATION, DISK_READ = ("counter", "allocated-bytes"), ("counter", "disk-read-bytes")
SLOWED_PROCESS = ("process", "the slowed one")  # Its real name has its pid.

# These are true too, though they are not the best answer.
ALSO_TRUE = {
    "lock": (BLOCKED, ("straggler", "writer")),
    "neighbour": (BLOCKED,),
    "gil": (BLOCKED, ("straggler", "hog")),
    "input": CHILDREN,  # They do grow with it.
    "sizes": CHILDREN,
    "decoy": (("tag", "retried"),),  # It does go with the slow calls, and is said only to do so.
    "uncounted": (ANSWERS["pages"],),
}

# A verdict may open with the line of one of these: what it waits for, and whether it has a holder.
LINES = {
    BLOCKED: {("sleep", False), ("await", False)},
    ANSWERS["lock"]: {("lock", True)},
    ANSWERS["gil"]: {("gil", True)},
    ANSWERS["neighbour"]: {("await", True)},
    ANSWERS["grandchild"]: {(None, False)},
}


@dataclass(frozen=True)
class Case:
    planted: tuple[str, ...]  # the causes, as planted.py takes them
    factor: float
    first: tuple[Answer, ...]  # the causes that must lead, in any order
    holds: Callable[[dict], bool] = lambda _: True  # what else must be true of the findings
    tail: str | None = None
    auto: bool = False

    @property
    def name(self) -> str:
        words = [*self.planted, *(["auto"] if self.auto else [])]
        return f"{'+'.join(words) or 'nothing'}@{self.factor:g}"

    @property
    def has_threads(self) -> bool:
        return bool({"lock", "gil", "sleeper", "worker"} & set(self.planted))

    def may_open_with_line(self, line: dict) -> bool:
        """Where no cause is to be named, all that is planted is more work."""
        if not self.first:
            return self not in NOTHING and line["waiting"] is None
        state = line["waiting"], line["holder"] is not None
        return any(state in LINES.get(answer, ()) for answer in self.first)

    def command(self, seed: int, directory: Path) -> list[str | Path]:
        """What follows `perfzone run`. The program may keep files in the directory."""
        options = ["--auto"] if self.auto else []
        program = Path(__file__).with_name("planted.py")
        return [*options, program, str(seed), str(self.factor), *self.planted]

    def is_true(self, answer: Answer) -> bool:
        if self.auto and answer[0] == "child":
            return answer[1].endswith(":work")  # It is where the time went.
        return answer in self.first or any(answer in ALSO_TRUE.get(one, ()) for one in self.planted)


@dataclass(frozen=True)
class ResourceCase(Case):
    """A case of planted_resources.py, which is recorded with -e memory,io."""

    also_true: tuple[Answer, ...] = ()

    @property
    def name(self) -> str:
        return f"resources:{'+'.join(self.planted) or 'nothing'}"

    def command(self, seed: int, directory: Path) -> list[str | Path]:
        program = Path(__file__).with_name("planted_resources.py")
        return ["-e", "memory,io", program, str(seed), directory, *self.planted]

    def is_true(self, answer: Answer) -> bool:
        return answer in (*self.first, *self.also_true)


def resource(actions: str, *true: Answer) -> ResourceCase:
    """The first of the true answers must lead."""
    return ResourceCase(tuple(actions.split()), 1, true[:1], also_true=true[1:])


def plain(*planted: str, factor: float) -> Case:
    """Two causes slow 6% of the calls between them, so that is the tail."""
    first = tuple(ANSWERS[cause] for cause in planted if cause in ANSWERS)
    return Case(planted, factor, first, tail="5%" if len(first) > 1 else None)


def names_a_burst(findings: dict) -> bool:
    return any(pattern["kind"] == "burst" for pattern in findings["patterns"])


def leads_with_warm_up(findings: dict) -> bool:
    """It must have most of the extra time, or as much as any cause."""
    enough = min(max((cause["effect"] for cause in findings["causes"]), default=0.5), 0.5)
    warm_ups = (pattern for pattern in findings["patterns"] if pattern["kind"] == "warm-up")
    return any((pattern["effect"] or 0) >= enough for pattern in warm_ups)


def does_not_advise_auto(findings: dict) -> bool:
    return not any("--auto" in suggestion for suggestion in findings["suggestions"])


# The causes must be named, and must come first.
CAUSES = [
    *(plain(cause, factor=factor) for cause in ANSWERS for factor in (8, 2)),
    *(plain(cause, "decoy", factor=4) for cause in ("input", "pages", "sleep", "route")),
    plain("sleep", "collection", factor=8),
    plain("route", "input", factor=8),
    plain("pages", "grandchild", factor=8),
    *(plain("sleep", beside, factor=64) for beside in ("sleeper", "worker")),
    *(plain("sleep", loop, factor=16) for loop in ("uvloop", "gevent")),
    *(plain("neighbour", loop, factor=8) for loop in ("uvloop", "gevent")),
    plain("rival", "napping", factor=16),
    plain("rival", "napping", "uvloop", factor=16),
    Case(("pair",), 8, (("tag", "flag"), ("tag", "route"))),
    Case(("sizes",), 1, (("tag", "rows"), ("tag", "columns"))),
    Case(("slow-process",), 2, (SLOWED_PROCESS,)),
    Case(("flaky-process",), 8, (SLOWED_PROCESS,)),
    Case(("burst",), 8, (), names_a_burst),
    *(resource(action, ALLOCATION) for action in ("temporary", "reused", "array")),
    resource("objects", ALLOCATION, ANSWERS["collection"]),
    resource("nested", ALLOCATION, ("child", "decode")),
    resource("evicted", DISK_READ, BLOCKED),
    resource("evicted mapped", DISK_READ, BLOCKED),
    resource("sync", ("counter", "disk-written-bytes"), BLOCKED),
    resource("large_read", ("counter", "read-bytes")),
    resource("small_writes", ("counter", "write-syscalls")),
    *(resource(f"sleep {decoy}", BLOCKED) for decoy in ("cached_read", "evicted", "log")),
    resource("loop tagged", ANSWERS["input"]),
    resource("temporary tagged", ANSWERS["input"]),
    ResourceCase(("warm_up",), 1, (), leads_with_warm_up, also_true=(ALLOCATION,)),
]

# There is a tail, but nothing that was measured can account for it.
FALSE_TRAILS = [
    Case(("work", "two-faults"), 16, ()),
    Case(("work", "quick-cpu"), 8, ()),
    Case(("work", "uvloop"), 8, ()),
    Case(("pages", "uncounted", "gevent"), 8, ()),
    Case(("work",), 8, (), does_not_advise_auto, auto=True),
    *(resource(f"{work} untouched") for work in ("loop", "digest")),
    *map(resource, ("digest kilobytes", "digest cached_read", "loop", "compress")),
]

NOTHING = [Case((), 1, ()), Case(("processes",), 1, ()), resource("")]
