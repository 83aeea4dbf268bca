"""Starts and ends the stack sampler, which is the program in native/sampler."""

import contextlib
import errno
import os
import select
import signal
import sys
import time

from perfzone import _marks, _replay
from perfzone.session.options import Options

PROGRAM = os.path.join(os.path.dirname(_marks.__file__), "lib", "perfzone-sampler")

_MAX_RATE = 10_000
_DEFAULT_MAX_BYTES = 1 << 30  # as in record/base/settings.c
_PATIENCE_SECONDS = 10  # for a sampler that does not answer

# --local-dir says that the recording is on a shared disk, which many small writes would burden.
_FLUSH_MS, _SHARED_DISK_FLUSH_MS = 100, 5000

# These are of `enum pz_dimension`. _base/units.py has them too, but it imports typing.
_PLAIN, _COUNT, _TIME, _SIZE, _RATE = 1, 2, 4, 8, 32


def _parse(text: str, dimensions: int) -> float | None:
    try:
        parsed = _replay.parse_quantity(os.fsencode(text), dimensions)
        return float(parsed[0] * 10.0 ** parsed[1] * parsed[2]) if parsed else None
    except (ValueError, OverflowError):
        return None


def chosen_rate(options: Options) -> int:
    """Samples a second, or 0 for the rate that adapts. Raises ValueError for a bad one."""
    if not options.stacks.rate:
        return 0
    rate = _parse(options.stacks.rate, _PLAIN | _COUNT | _RATE)
    if rate is None or not 1 <= rate <= _MAX_RATE:
        raise ValueError(
            f"{options.stacks.rate!r} is not a rate for stack samples; give from 1 to "
            f"{_MAX_RATE:,} a second, such as 500"
        )
    return round(rate)


def max_bytes(options: Options) -> int:
    """The size limit of each process's files."""
    return int(_parse(options.max_size, _PLAIN | _SIZE) or _DEFAULT_MAX_BYTES)


def _skipped_ns(options: Options) -> int:
    seconds = _parse(options.skip_start, _PLAIN)
    return int(seconds * 1e9 if seconds else _parse(options.skip_start, _TIME) or 0)


class Sampler:
    """A running sampler. The processes that are given its `name` enrol with it."""

    def __init__(self, options: Options, *, is_child: bool) -> None:
        """Start one for the recording in `options.output`. Raises OSError if it cannot work.

        Unless `is_child`, it is left to init, so that the caller's wait() never sees it. That of
        `perfzone attach` ends when the caller does.
        """
        # A recording without samples must not need this, as it is outside the package.
        try:
            import _perfzone_stacks
        except ImportError as error:
            raise OSError(errno.ENOENT, f"{error}; install perfzone again") from None
        self._extension = _perfzone_stacks
        lifetime = "child" if is_child else "detached"
        arguments = [
            os.path.abspath(options.output),
            options.run_id,
            max_bytes(options),
            chosen_rate(options),
            _SHARED_DISK_FLUSH_MS if options.local_dir else _FLUSH_MS,
            _skipped_ns(options),
            os.getpid(),
            "tied" if options.attached else lifetime,
        ]
        first_pid, line = _spawn([PROGRAM, *map(str, arguments)])
        address, _, pid = line.partition(" ")
        self.name = f"{address}@{os.uname().nodename}"
        if not is_child or not pid.isdigit():
            _reap(first_pid)
        if not pid.isdigit():
            raise OSError(errno.EIO, line or "the sampler was killed as it started")
        self._pid = int(pid)

    def finish(self) -> int:
        """Have a child write out its samples. It goes on only for processes that still run.

        Returns minus the signal that has killed it, or else 0.
        """
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGCONT)
        if self._ask(self._extension.FINISH) == errno.EBUSY:
            return 0
        return min(_reap(self._pid), 0)

    def stop(self) -> None:
        """Have it write out its samples and end."""
        if self._ask(self._extension.STOP) is not None:
            _reap(self._pid)  # It is our child after all, if we are init or a subreaper.

    def flush(self) -> None:
        self._extension.flush()

    def _ask(self, request: int) -> int | None:
        return self._extension.ask(self.name, request, _PATIENCE_SECONDS * 1000)


def _spawn(command: list[str]) -> tuple[int, str]:
    """Returns the process's id and the line that it writes, which is empty if there is none."""
    environment = {name: text for name, text in os.environ.items() if name != "LD_PRELOAD"}
    reading, writing = os.pipe()
    try:
        try:
            actions = [
                (os.POSIX_SPAWN_DUP2, writing, 1),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            pid = os.posix_spawn(
                command[0], command, environment, file_actions=actions, setsigmask=()
            )
        except OSError as error:
            raise OSError(error.errno, f"cannot run {command[0]}: {error.strerror}") from None
        finally:
            os.close(writing)
        answer = select.poll()
        answer.register(reading, select.POLLIN)
        if not answer.poll(_PATIENCE_SECONDS * 1000):
            return pid, "the sampler has not started in time"
        return pid, os.read(reading, 4096).decode(errors="replace").strip()
    finally:
        os.close(reading)


def _reap(pid: int) -> int:
    """Wait for a child that is about to end, and kill it if it does not. Returns its status."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while time.monotonic() < deadline:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            time.sleep(0.0005)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, os.WNOHANG)
    except (ChildProcessError, ProcessLookupError):
        pass  # It is not our child, or the program reaps all its children itself.
    return 0


def describe_death(number: int) -> str:
    if number == signal.SIGSYS:
        return (
            "stacks are not sampled: a seccomp filter has killed the sampler; allow "
            "process_vm_readv and perf_event_open, or use --no-stacks"
        )
    return f"the stack sampler was killed by signal {number}, so any later calls have no samples"


def try_to_start(options: Options, *, is_child: bool) -> Sampler | None:
    """Zones must go on without a sampler, so a failure is only reported."""
    try:
        return Sampler(options, is_child=is_child)
    except OSError as error:
        print(f"perfzone: stacks are not sampled: {error.strerror}", file=sys.stderr)
        return None
