"""Decides whether a zone of another thread, task or GPU queue held the slow calls up.

A recording shows only that two things happened at once, and that is not enough: a call may sleep
while another thread does something else. The zone must also be able to account for the wait. Either
the wait ended when the zone did, or the zone was computing and the wait looks like one for the GIL.

    held up    call  |==. . . . . . . .==|      not    call  |==. . . . . . . . . . . .==|
               zone |================|                 zone |================|
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from perfzone._base.text import shorten
from perfzone.analysis.explain.accounts import Accounts, Amounts, ConcurrentZone, Meanwhile
from perfzone.analysis.explain.gap import Gap, Suspect
from perfzone.analysis.explain.model import LEAST_EFFECT, NAME_WIDTH
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact

_PRESENT_SHARE = 0.1  # A concurrent zone is present in a call if it fills this much of it.
_TIMES_AS_PRESENT = 4  # This ratio between slow and typical calls makes a brief zone a suspect.

# A zone that has or wants a CPU for this share of its time is computing rather than waiting. The
# share is low because a zone that competes for the GIL is blocked for some of the time.
_COMPUTING_SHARE = 0.2

_WAKE_UP_NS = 300_000  # A thread that is woken is running again within this, on an idle CPU.
_OWN_WAIT_MARGIN = 1.5  # A call's own waits may be this many times those of a typical call.
# On a busy machine a thread often wakes late, so only this share of waits must end with the zone.
_LEAST_SHARE_ENDING_TOGETHER = 1 / 3
_FEWEST_ENDING_TOGETHER = 3  # One or two may be luck, unless that is all of them.

_SWITCH_INTERVAL_NS = 5e6  # A thread that waits for the GIL wakes this often, by default.
_LEAST_SHARE_FOR_GIL = 0.75
_MOST_HANDOVER_NS = 1e6


def concurrent_suspects(accounts: Accounts, gap: Gap) -> Iterator[Suspect]:
    """The waiting that a suspect is blamed for is *removed* from the accounts."""
    meanwhile = accounts.meanwhile
    alpha = bonferroni(FAMILY_ALPHA, tests=len(meanwhile))
    waits_ns = sum(accounts.wait_ns.values(), gap.zeros())
    in_tasks_ns = sum((meanwhile[zone].ns for zone in meanwhile if zone.is_task), gap.zeros())
    for zone in sorted(meanwhile, key=lambda zone: -gap.extra(meanwhile[zone].ns)):
        shares = np.minimum(meanwhile[zone].ns / np.maximum(gap.durations_ns, 1), 1)
        if not _goes_with_slow_calls(shares, gap, alpha):
            continue
        # Once a task's zone has ended, the other tasks that it held up may go first.
        queueing_ns = in_tasks_ns - meanwhile[zone].ns if zone.is_task else gap.zeros()
        explainable_ns = gap.zeros()
        if _ends_with_waits(accounts, gap, zone, waits_ns - queueing_ns, shares):
            explainable_ns = meanwhile[zone].ended_ns
        taken_ns = _take_waits(accounts, gap, zone, explainable_ns)
        if taken_ns.any():
            describe = functools.partial(_describe, accounts, gap, zone, *gap.means(shares))
            yield Suspect("task" if zone.is_task else "thread", zone.name, taken_ns, describe)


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


def _ends_with_waits(
    accounts: Accounts, gap: Gap, zone: ConcurrentZone, waits_ns: Amounts, shares: Amounts
) -> bool:
    """Whether the slow calls stopped waiting when the zone ended.

    If a call waited for longer than it took the zone to end, the rest of the wait came afterwards.
    That is allowed only as far as it could be a wait of the call's own, like a typical call's.
    """
    own_wait_ns = _OWN_WAIT_MARGIN * max(waits_ns[gap.typical].max(), 0)
    # Waiting for a thread takes a pause of its own, whereas a task only makes a pause longer.
    may_have_own_wait = zone.is_task | (accounts.switches + accounts.steps > 1)
    afterwards_ns = waits_ns - accounts.meanwhile[zone].ended_after_ns
    ends_together = afterwards_ns <= _WAKE_UP_NS + own_wait_ns * may_have_own_wait
    is_present = gap.slow & (shares >= _PRESENT_SHARE)
    calls = int(np.count_nonzero(is_present))
    fewest = max(_LEAST_SHARE_ENDING_TOGETHER * calls, min(_FEWEST_ENDING_TOGETHER, calls))
    return bool(np.count_nonzero(ends_together & is_present) >= fewest)


def _is_thread(zone: ConcurrentZone) -> bool:
    return not zone.is_task and not zone.is_gpu


def _is_computing_thread(zone: ConcurrentZone, meanwhile: Meanwhile) -> bool:
    return _is_thread(zone) and meanwhile.runnable_ns.sum() >= _COMPUTING_SHARE * meanwhile.ns.sum()


def _take_waits(
    accounts: Accounts, gap: Gap, zone: ConcurrentZone, explainable_ns: Amounts
) -> Amounts:
    """Removes the waiting that the zone can explain from the accounts, and returns it."""
    meanwhile = accounts.meanwhile[zone]
    if not _is_computing_thread(zone, meanwhile):
        # A thread that waits in the same zone as the call does is only a fellow sufferer.
        waits = [
            amounts
            for path, amounts in accounts.wait_ns.items()
            if not _is_thread(zone) or (accounts.zone, *path)[-1] != zone.name
        ]
        return _take(waits, explainable_ns)

    if not meanwhile.is_native:
        gil_ns = np.minimum(meanwhile.ns, _longest_wait_for_gil_ns(accounts, gap))
        explainable_ns = np.maximum(explainable_ns, gil_ns)
    # Handing the GIL over and back wakes two threads, which can take longer than the zone. A thread
    # that takes the GIL often takes the CPU with it.
    explainable_ns = explainable_ns + np.minimum(2 * explainable_ns, _MOST_HANDOVER_NS)
    return _take([*accounts.wait_ns.values(), accounts.preempted_ns], explainable_ns)


def _longest_wait_for_gil_ns(accounts: Accounts, gap: Gap) -> Amounts:
    """A thread asks for the GIL after each switch interval, and that is a context switch.

    So one long wait is not for the GIL. The call's last switch only waits for the hand-over. If the
    switches could not cover most of its wait, they are taken to be incidental to one of its own.
    """
    intervals = accounts.switches - np.median(accounts.switches[gap.typical]) - 1
    longest_ns = intervals * _SWITCH_INTERVAL_NS
    waits_ns = sum(accounts.wait_ns.values(), gap.zeros())
    extra_wait_ns = (waits_ns - np.median(waits_ns[gap.typical])).clip(0)
    return np.where(longest_ns >= _LEAST_SHARE_FOR_GIL * extra_wait_ns, longest_ns, 0)


def _take(sources: list[Amounts], most_ns: Amounts) -> Amounts:
    """The recording does not say which wait overlapped a zone, so each gives up the same share."""
    total_ns = sum(sources, np.zeros(len(most_ns)))
    taken_ns: Amounts = np.minimum(total_ns, most_ns)
    share_left = 1 - np.divide(taken_ns, total_ns, np.zeros(len(most_ns)), where=total_ns > 0)
    for source in sources:
        source *= share_left
    return taken_ns


def _describe(
    accounts: Accounts, gap: Gap, zone: ConcurrentZone, slow_share: float, typical_share: float
) -> str:
    name, meanwhile = shorten(zone.name, NAME_WIDTH), accounts.meanwhile[zone]
    if zone.is_task:
        doing = f"another task ran {name}"
    else:
        doing = f"{_describe_threads(gap, zone, meanwhile)} was in {name}"
    waiting = "waiting for the GIL, a lock or a CPU" if _is_thread(zone) else "waiting"
    handover = ", or in handing over" if _is_computing_thread(zone, meanwhile) else ""
    return (
        f"is spent {waiting} while {doing}, which filled {slow_share:.0%} of a slow call and "
        f"{typical_share:.0%} of a typical one{handover}"
    )


def _describe_threads(gap: Gap, zone: ConcurrentZone, meanwhile: Meanwhile) -> str:
    """Names the thread or queue on which the zone did most to delay the slow calls."""
    threads = meanwhile.ns_by_thread
    worst = max(threads, key=lambda thread: gap.extra(threads[thread]))
    noun = "GPU queue" if zone.is_gpu else "thread"
    words = f"{noun} {shorten(worst, NAME_WIDTH)}"
    if len(threads) > 1:
        words += f" or one of {len(threads) - 1:,} others"
    return words
