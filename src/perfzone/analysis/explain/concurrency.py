"""What other threads, tasks and GPU queues had to do with the slow calls' waits.

Two things that happen at once need not be related: a call may sleep while another thread does
something else. So another thread or task is *blamed* here only if stack samples saw it hold the
GIL, the lock or the event loop that the call was waiting for, and in stragglers.py only if it ended
just before the call went on. A zone that merely ran during the slow calls is mentioned as having
done so *meanwhile*. An event loop that was busier than usual is named as that, and no task on it is
blamed.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from perfzone.analysis.explain.accounts import Accounts, Amounts, ConcurrentZone
from perfzone.analysis.explain.gap import Gap, Suspect, Words
from perfzone.analysis.explain.model import LEAST_EFFECT, Kind, Rank, Statement, Tail
from perfzone.analysis.explain.phrases import short
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.wording import describe_deed
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact
from perfzone.recording.names import COLLECTOR
from perfzone.recording.stacks import Holder

_PRESENT_SHARE = 0.1  # A concurrent zone is present in a call if it fills this much of it.
_TIMES_AS_PRESENT = 4  # This ratio between slow and typical calls makes a brief zone stand out.


def concurrent_suspects(
    accounts: Accounts, gap: Gap, tail: Tail, lines: Sequence[Line]
) -> Iterator[Suspect]:
    """The waiting that a holder or a busy loop is blamed for is *removed* from the accounts."""
    lag_ns = _take_extra_lag(accounts, gap)
    for line in lines:
        if not line.holder:
            continue
        kind: Kind = "task" if line.waiting == "await" else "thread"
        extra_ns = line.extra_ns / tail.extra_ns * gap.extra(gap.durations_ns)
        taken_ns = lag_ns * min(extra_ns / max(gap.extra(lag_ns), 1), 1)
        lag_ns = lag_ns - taken_ns
        taken_ns += _take_extra_waits(accounts, gap, max(extra_ns - gap.extra(taken_ns), 0))
        name = _name_of(line.holder, kind, accounts, gap)
        yield Suspect(kind, name, taken_ns, functools.partial(_describe_held, line))
    yield Suspect("loop", "a busy event loop", lag_ns, _describe_lag)


def _describe_lag() -> Words:
    deed = "wait for their turn on the event loop, which is busy with other work"
    return Words(deed, "spent waiting for the loop, which never went idle")


def _take_extra_lag(accounts: Accounts, gap: Gap) -> Amounts:
    """Takes from the slow calls the lag that their number of awaits would not usually have.

    A query or an upstream call lasts until its task is resumed, and would else be blamed for it.
    """
    lag_ns = sum(accounts.lag_ns.values(), gap.zeros())
    usual_ns = lag_ns[gap.typical].sum() / max(accounts.awaits[gap.typical].sum(), 1)
    extra_ns: Amounts = (lag_ns - usual_ns * accounts.awaits).clip(0) * gap.slow
    for path, amounts in accounts.lag_ns.items():
        accounts.wait_ns[path] -= amounts * extra_ns / np.maximum(lag_ns, 1)
    return extra_ns


def _describe_held(line: Line) -> Words:
    return Words(describe_deed(line), "in that wait")


def _take_extra_waits(accounts: Accounts, gap: Gap, extra_ns: float) -> Amounts:
    """Takes that much from the mean slow call's extra waiting, and returns each call's part.

    Where a call's steps are not seen, another task's work is among its unknown time.
    """
    sources = [*accounts.wait_ns.values(), *accounts.unknown_ns.values()]
    excesses = list(map(gap.excess, sources))
    excess_ns = sum(excesses, gap.zeros())
    if gap.extra(excess_ns) <= 0:
        return gap.zeros()
    share = min(extra_ns / gap.extra(excess_ns), 1)
    for source, excess in zip(sources, excesses, strict=True):
        source -= share * excess
    return share * excess_ns


def _name_of(holder: Holder, kind: Kind, accounts: Accounts, gap: Gap) -> str:
    """The zone that the holder was in, or else its function."""
    if holder.is_collecting:
        return COLLECTOR
    for zone in _zones_during_slow_calls(accounts, gap):
        is_on_its_thread = holder.thread in accounts.meanwhile[zone].ns_by_thread
        if zone.is_task == (kind == "task") and is_on_its_thread and not zone.is_automatic:
            return zone.name
    return holder.stack[-1].function


def describe_meanwhile(accounts: Accounts, gap: Gap, noun: str) -> Statement | None:
    """Tells of the zone that most filled the slow calls and not the typical ones, if any."""
    zone = next(_zones_during_slow_calls(accounts, gap), None)
    if not zone:
        return None
    name = short(zone.name)
    if zone.is_task:
        doing = f"another task ran the zone {name}"
    else:
        doing = f"{_describe_threads(accounts, gap, zone)} was in the zone {name}"
    slow_share, typical_share = gap.means(_shares(accounts, gap, zone))
    words = (
        f"Meanwhile, perhaps by chance, {doing}. That lasted for {slow_share:.0%} of a slow "
        f"{noun}, but {typical_share:.0%} of a typical one."
    )
    return Statement(words, Rank.SECONDARY, zones=(zone.name,))


def _zones_during_slow_calls(accounts: Accounts, gap: Gap) -> Iterator[ConcurrentZone]:
    """The zones that go with the slow calls, with the one that fills most of the gap first."""
    meanwhile = accounts.meanwhile
    alpha = bonferroni(FAMILY_ALPHA, tests=len(meanwhile))
    for zone in sorted(meanwhile, key=lambda zone: -gap.extra(meanwhile[zone].ns)):
        if _goes_with_slow_calls(_shares(accounts, gap, zone), gap, alpha):
            yield zone


def _shares(accounts: Accounts, gap: Gap, zone: ConcurrentZone) -> Amounts:
    """How much of each call the zone filled."""
    return np.minimum(accounts.meanwhile[zone].ns / np.maximum(gap.durations_ns, 1), 1)


def _goes_with_slow_calls(shares: Amounts, gap: Gap, alpha: float) -> bool:
    """Whether a zone fills much more of the slow calls than of the typical ones.

    It must also be present in significantly many of the slow calls, by Fisher's exact test.
    """
    slow_share, typical_share = gap.means(shares)
    by_difference = slow_share - typical_share >= LEAST_EFFECT
    by_ratio = slow_share >= max(_PRESENT_SHARE, _TIMES_AS_PRESENT * typical_share)
    is_found = gap.slow | gap.typical
    is_present = (shares >= _PRESENT_SHARE) & is_found
    p_value = fisher_exact(
        hits=int((is_present & gap.slow).sum()),
        slow=int(gap.slow.sum()),
        marked=int(is_present.sum()),
        calls=int(is_found.sum()),
    )
    return (by_difference or by_ratio) and p_value < alpha


def _describe_threads(accounts: Accounts, gap: Gap, zone: ConcurrentZone) -> str:
    """Names the thread or queue on which the zone filled most of the slow calls."""
    threads = accounts.meanwhile[zone].ns_by_thread
    worst = max(threads, key=lambda thread: gap.extra(threads[thread]))
    noun = "GPU queue" if zone.is_gpu else "thread"
    words = f"{noun} {short(worst)}"
    if len(threads) > 1:
        words += f" or one of {len(threads) - 1:,} others"
    return words
