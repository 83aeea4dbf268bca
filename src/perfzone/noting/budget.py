"""Bounds the CPU time of the notes, as the launcher shares the program's cores and its quota."""

import contextlib
import time
from collections.abc import Iterator

from perfzone._base.units import MILLISECOND_NS

_MOST_SAVINGS_NS = 10 * MILLISECOND_NS


class Budget:
    """Earns a share of one CPU as the clock runs. It begins with all that it can save."""

    def __init__(self, share: float, now_ns: int) -> None:
        self._share = share
        self._now_ns = now_ns
        self._savings_ns: float = _MOST_SAVINGS_NS
        self.spent_ns = 0

    def earn(self, now_ns: int) -> None:
        earned_ns = (now_ns - self._now_ns) * self._share
        self._savings_ns = min(self._savings_ns + earned_ns, _MOST_SAVINGS_NS)
        self._now_ns = now_ns

    def spend(self, cpu_ns: int) -> None:
        self._savings_ns -= cpu_ns
        self.spent_ns += cpu_ns

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        before_ns = time.thread_time_ns()
        yield
        self.spend(time.thread_time_ns() - before_ns)

    @property
    def has_savings(self) -> bool:
        return self._savings_ns > 0

    @property
    def has_plenty(self) -> bool:
        return self._savings_ns > _MOST_SAVINGS_NS / 2

    @property
    def time_to_repay_ns(self) -> float:
        return max(-self._savings_ns / self._share, 0)
