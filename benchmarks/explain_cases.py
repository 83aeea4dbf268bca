"""The cases that explain_accuracy.py plants, with what `explain` must and may say of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from planted import ANSWERS

Answer = tuple[str, str]  # the kind and the name of a cause

BLOCKED, PREEMPTED = ANSWERS["sleep"], ANSWERS["rival"]
CHILDREN = (("child", "load"), ("child", "decode"))
SLOWED_PROCESS = ("process", "the slowed one")  # Its real name has its pid.

# These are true too, though they are not the best answer.
ALSO_TRUE = {
    "lock": (BLOCKED,),
    "neighbour": (BLOCKED,),
    "gil": (BLOCKED,),
    "input": CHILDREN,  # They do grow with it.
    "sizes": CHILDREN,
    "decoy": (("tag", "retried"),),  # It does go with the slow calls, and is said only to do so.
    "uncounted": (ANSWERS["pages"],),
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

    def is_true(self, answer: Answer) -> bool:
        if self.auto and answer[0] == "child":
            return answer[1].endswith(":work")  # It is where the time went.
        return answer in self.first or any(answer in ALSO_TRUE.get(one, ()) for one in self.planted)


def plain(*planted: str, factor: float) -> Case:
    """Two causes slow 6% of the calls between them, so that is the tail."""
    first = tuple(ANSWERS[cause] for cause in planted if cause in ANSWERS)
    return Case(planted, factor, first, tail="5%" if len(first) > 1 else None)


def names_a_burst(findings: dict) -> bool:
    return any(pattern["kind"] == "burst" for pattern in findings["patterns"])


def claims_no_share_of_uncounted_calls(findings: dict) -> bool:
    counters = [cause for cause in findings["causes"] if cause["kind"] == "counter"]
    return not any(re.search(r"% of the slow calls,", cause["evidence"]) for cause in counters)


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
    Case(("pair",), 8, (("tag", "flag"), ("tag", "route"))),
    Case(("sizes",), 1, (("tag", "rows"), ("tag", "columns"))),
    Case(("slow-process",), 2, (SLOWED_PROCESS,)),
    Case(("flaky-process",), 8, (SLOWED_PROCESS,)),
    Case(("burst",), 8, (), names_a_burst),
]

# There is a tail, but nothing that was measured can account for it.
FALSE_TRAILS = [
    Case(("work", "two-faults"), 16, ()),
    Case(("work", "quick-cpu"), 8, ()),
    Case(("work", "uvloop"), 8, ()),
    Case(("pages", "uncounted", "gevent"), 8, (), claims_no_share_of_uncounted_calls),
    Case(("work",), 8, (), does_not_advise_auto, auto=True),
]

NOTHING = [Case((), 1, ()), Case(("processes",), 1, ())]
