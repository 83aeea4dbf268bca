"""What each column of each table means. The text and the page both take their definitions here.

A heading such as "share" means different things in different tables, so each kind of table has a
mapping of its own. A heading that names the rows, such as "zone", needs no definition.
"""

from collections.abc import Iterable, Mapping

Meanings = Mapping[str, str]  # for each heading, a phrase that can follow it and a colon

_PERCENTILES = {
    "p50": "the median call",
    "p99": "99% of calls took no longer",
    "max": "the slowest call",
}
_CALLS = {"calls": "how many finished", "total": "their time from start to end", **_PERCENTILES}
_DEFAULT_EVENTS = {
    "task-clock": "time on a CPU",
    "page-faults": "page faults",
    "context-switches": "times that it left the CPU",
}
_SAMPLES = {"samples": "the stack samples that the estimate rests on"}
_IMBALANCE = {"imbalance": "how far the max is above the mean"}

# ---- report and top. `table.zone_meanings` adds a recording's events and ratios to these. ----

ZONES: Meanings = {
    **_CALLS,
    "active": "total less the time suspended, as in an await",
    "self": "total less the zones inside",
    "share": "of all the time in zones",
    "calls/s": "calls that finished in a second",
    "errors/s": "those of them that raised an exception",
}
PER_ITEM: Meanings = {
    "items": "the sum of what --per names",
    "time": "total divided by items",
    "a second": "items in a second of the zone's time",
}
REQUESTS: Meanings = {
    **_CALLS,
    "errors": "exceptions and 5xx responses",
    "4xx": "responses of 400 to 499",
    "499": "the client hung up",
    "queries": "database queries in the average call",
}
TASKS: Meanings = {
    **REQUESTS,
    "errors": "ended by an exception",
    "cancelled": "stopped before their end",
    "wait p50": "the median wait in the queue",
    "wait p99": "99% waited no longer",
}
SPELLS: Meanings = {**REQUESTS, "calls": "how many began in that time"}

# ---- report --lines ----

LINES: Meanings = {
    "time": "spent in the line and all that it called, over all threads",
    "share": "of all the sampled time",
    **_SAMPLES,
}
ALLOCATIONS: Meanings = {
    "bytes": "allocated by the line, even if freed again",
    "share": "of all the bytes",
    "samples": "the allocations that the estimate rests on",
}
SOURCE: Meanings = {
    "time": LINES["time"],
    "slow call": "the line's time in the average slow call",
    "typical call": "its time in the average typical call",
}

# ---- explain ----

PARTS: Meanings = {
    "slow": "in the average slow call",
    "typical": "in the average typical call",
    "extra": "the difference",
    "share": "of all the extra time",
}
GROUPS: Meanings = {
    **_PERCENTILES,
    "calls": "how many have that value",
    "of all": "their share of all calls",
    "of the slow": "their share of the slow calls",
    "mean": "the average time for an item",
}
HISTOGRAM: Meanings = {"calls": "how many took that long"}
SLOWEST: Meanings = {
    "duration": "the call's time from start to end",
    "at": "when it began, from the start of the recording",
}
STATISTICS: Meanings = {
    "N-ile means": "the mean of each Nth of the calls, from the least to the most",
    "correlation": "1 if two figures rise together, and 0 if they are unrelated",
    "conditional probability": "a diagonal of bars shows that they rise together",
}

# ---- show ----

WATERFALL: Meanings = {"start": "from the start of the call", "time": "how long the row took"}
CALL_COUNTS: Meanings = {
    "this call": "counted from its start to its end",
    "median": "the same for the median of such calls",
}

# ---- frames ----

AVERAGE_FRAME: Meanings = {
    "time": "spent in the zone in the average frame",
    "share": "of that frame",
    "calls": "in the average frame",
}
FRAME_TREE: Meanings = {"Duration": AVERAGE_FRAME["time"], "Percent": AVERAGE_FRAME["share"]}
GROWTH: Meanings = {
    "in this frame": "the zone's time, less the zones inside",
    "typically": "the same in a typical frame",
    "extra": "the difference",
    "calls": "how many ended in this frame",
}
FRAME_LIST: Meanings = {
    "time": "from the frame's start to the next one's",
    "over by": "that time less the budget",
    "at": SLOWEST["at"],
    "what grew most": "the zone whose own time was furthest above that in a typical frame",
}

# ---- ranks ----


def spread(noun: str) -> Meanings:
    """For the table that compares ranks or threads, as `noun` says, zone by zone."""
    return {
        f"{noun}s": "how many ran the zone",
        "calls": "made by all of them together",
        "min": f"the least time that one {noun} spent in it",
        "mean": "the average",
        "max": "the most",
        **_IMBALANCE,
        "straggler": f"the {noun} that spent most time in it or, in a wait, least",
    }


THREADS: Meanings = {
    "tid": "the kernel's id of the thread",
    "busy": "its time in zones of work that all share",
    "waiting": "its time in the zones that are waits",
}
RANK_FRAMES: Meanings = {
    "mean busy": "the average rank's time outside its waits",
    "max busy": "the busiest rank's",
    **_IMBALANCE,
    "straggler": "that rank",
}

# ---- compare ----

COMPARISON: Meanings = {
    "base": "the old version",
    "head": "the new one",
    "change": "from base to head",
    "interval": "where the true change is likely to be",
    "range": "of the changes between a base run and a head run",
    "at most": "the largest change that is likely, which the gate tests",
    "calls": "in the base, and in the head",
    "gate": "whether it kept within --fail-above",
}

# ---- check, ctl and stat ----

OFFENDERS: Meanings = {"at": SLOWEST["at"], "for": SLOWEST["duration"]}
PROCESSES: Meanings = {"state": "whether it records now", "command": "how it was started"}
COUNTS: Meanings = {"elapsed": "the time from start to end"}

# ---- Events and ratios ----

_RATIOS = {
    "ipc": "instructions for each CPU cycle",
    "cache-miss-rate": "the share of cache accesses that missed",
    "branch-miss-rate": "the share of branches that were mispredicted",
}
# Each of these is a share of the slots in which the CPU could have issued an operation.
_TOPDOWN = {
    "retiring": "that did useful work",
    "bad-spec": "wasted on wrong guesses",
    "fe-bound": "that waited for instructions",
    "be-bound": "that waited for data or a free unit",
    "smt-contention": "taken by the core's other thread",
    "heavy-ops": "spent on complex instructions",
    "br-mispredict": "wasted on mispredicted branches",
    "fetch-lat": "that waited for a slow fetch of instructions",
    "mem-bound": "that waited for memory",
}


def event_meaning(full_name: str) -> str:
    """What an event counts. The words are those of `perfzone events`, where that has any."""
    if full_name in _DEFAULT_EVENTS:
        return _DEFAULT_EVENTS[full_name]
    from perfzone import _meters  # A report of the default events has no need of it.

    for name, kind, description in _meters.listed_events():
        if name == _plain_name(full_name) and kind not in ("set", "pmu") and description:
            is_acronym = description[:2].isupper()
            return description if is_acronym else description[0].lower() + description[1:]
    return f"the count of the event {full_name}"


def ratio_meaning(full_name: str) -> str:
    name = _plain_name(full_name)
    if name in _RATIOS:
        return _RATIOS[name]
    if name.startswith("topdown-"):
        part = name.removeprefix("topdown-").removesuffix("-rate")
        return f"the share of the CPU's slots {_TOPDOWN[part]}"
    cache, _, access = name.removesuffix("-miss-rate").rpartition("-")
    return f"{cache} misses for each {access}"


def _plain_name(full_name: str) -> str:
    """The name without its PMU and its modifiers, as "cycles" is of "cpu_core/cycles/:k"."""
    name = full_name.partition(":")[0]
    return name.split("/")[1] if "/" in name else name


def legend(headings: Iterable[str], meanings: Meanings) -> str:
    """One paragraph that defines those of the headings which have a meaning, each once."""
    defined = (heading for heading in dict.fromkeys(headings) if heading in meanings)
    return " ".join(f"{heading}: {meanings[heading]}." for heading in defined)
