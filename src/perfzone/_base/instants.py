"""Words the time at which something began, exactly enough for `export --time` to find it."""

_UNITS = (("s", 9), ("ms", 6), ("µs", 3))  # each with the decimals that reach a nanosecond
_LEAST_DECIMALS_OF_A_SECOND = 3
_LEAST_DIGITS = 3


def instant(at_ns: int, duration_ns: int | None) -> str:
    """The start of a call, as in "1.835s", rounded up to a time at which the call was running.

    It has as many digits as that takes, so a short call late in a long run has many.
    """
    for unit, most_decimals in _UNITS:
        whole_units = at_ns // 10**most_decimals
        if not whole_units:
            continue
        if unit == "s":
            decimals = _LEAST_DECIMALS_OF_A_SECOND
        else:
            decimals = _LEAST_DIGITS - len(str(whole_units))
        step_ns = 10 ** (most_decimals - decimals)
        while step_ns > max(duration_ns or 0, 1):
            decimals += 1
            step_ns //= 10
        steps = (at_ns + step_ns - 1) // step_ns
        whole, fraction = divmod(steps, 10**decimals)
        return f"{whole}.{fraction:0{decimals}}{unit}" if fraction else f"{whole}{unit}"
    return f"{at_ns}ns"
