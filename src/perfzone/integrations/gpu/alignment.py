"""Where a device's clock stands against the CPU's, as a range that is sure to hold the truth.

A timestamp is taken after it was asked for, and before it was seen. Each one so bounds the offset
between the clocks from both sides, and the tightest bounds are kept:

    CPU      asked |------------------------| seen
    device                  ^ taken

Clocks drift apart, so a bound widens with the time between it and the moment in question.
"""

_MAX_DRIFT = 200e-6  # Crystals are good to 50 ppm, and NTP may slew the CPU's clock.


class Alignment:
    """The tightest bounds so far for one device's clock."""

    def __init__(self) -> None:
        # Each is a time on the device's clock, and a bound on the CPU's time at that moment.
        self._lower: tuple[int, int] | None = None
        self._upper = 0, 0

    def bounds(self, device_ns: int) -> tuple[int, int]:
        """The earliest and latest CPU time for a device time. It needs an observation first."""
        assert self._lower
        lower_device_ns, lower_cpu_ns = self._lower
        upper_device_ns, upper_cpu_ns = self._upper
        since_lower_ns = device_ns - lower_device_ns
        since_upper_ns = device_ns - upper_device_ns
        return (
            lower_cpu_ns + since_lower_ns - int(abs(since_lower_ns) * _MAX_DRIFT),
            upper_cpu_ns + since_upper_ns + int(abs(since_upper_ns) * _MAX_DRIFT),
        )

    def observe(self, device_ns: int, asked_ns: int, seen_ns: int) -> None:
        """Learn from a timestamp that the device took between two times on the CPU's clock."""
        earliest_ns, latest_ns = self.bounds(device_ns) if self._lower else (asked_ns, seen_ns)
        # If it contradicts the bounds, a clock has jumped, and both start again from here.
        jumped = asked_ns > latest_ns or seen_ns < earliest_ns
        if jumped or asked_ns >= earliest_ns:
            self._lower = device_ns, asked_ns
        if jumped or seen_ns <= latest_ns:
            self._upper = device_ns, seen_ns
