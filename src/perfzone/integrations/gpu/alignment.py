"""Where a device's clock stands against the CPU's, as a range that is sure to hold the truth.

A timestamp is taken after it was asked for, and before it was seen. Each one so bounds the offset
between the clocks from both sides, and the tightest bounds are kept:

    CPU      asked |------------------------| seen
    device                  ^ taken

Clocks drift apart, so a bound widens with the time between it and the moment in question.
"""

MOST_DRIFT = 200e-6  # crystals are good to 50 ppm, and NTP may slew the CPU's clock


class Alignment:
    def __init__(self) -> None:
        self._earliest: tuple[int, int] | None = None  # a device time, and its bound on the CPU
        self._latest = 0, 0

    def bounds(self, device_ns: int) -> tuple[int, int]:
        """On the CPU's clock. There must have been an observation."""
        assert self._earliest
        since_earliest, since_latest = device_ns - self._earliest[0], device_ns - self._latest[0]
        return (
            self._earliest[1] + since_earliest - int(abs(since_earliest) * MOST_DRIFT),
            self._latest[1] + since_latest + int(abs(since_latest) * MOST_DRIFT),
        )

    def observe(self, device_ns: int, asked_ns: int, seen_ns: int) -> None:
        earliest_ns, latest_ns = self.bounds(device_ns) if self._earliest else (asked_ns, seen_ns)
        jumped = asked_ns > latest_ns or seen_ns < earliest_ns
        if jumped or asked_ns >= earliest_ns:
            self._earliest = device_ns, asked_ns
        if jumped or seen_ns <= latest_ns:
            self._latest = device_ns, seen_ns
