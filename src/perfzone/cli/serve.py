"""`perfzone serve`: follows a recording, and answers Prometheus's scrapes."""

import importlib.util
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn

from perfzone._base.errors import RecordingError
from perfzone.analysis.metrics import Metrics
from perfzone.cli.support.terminal import UsageError, complain, find_recording
from perfzone.queries.dashboard import Dashboard
from perfzone.recording.directory import WHOLE_RECORDING

if TYPE_CHECKING:
    from prometheus_client import Metric

# Readings go on between scrapes, so that the one for a scrape has little to do.
_IDLE_SECONDS = 5.0
_PATIENCE_SECONDS = 2.0  # A scrape waits this long for its reading, and then takes the one before.
_HIGHEST_PORT = 65535


def serve(
    *recordings: Path,
    host: str = "127.0.0.1",
    port: int = 9464,
    buckets: Literal[5, 10, 20] = 20,
    max_series: int = 30_000,
    from_zero: bool = False,
) -> None:
    """Give Prometheus histograms and counters for each zone and route.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    host
        The address to listen on. There is no authentication.
    port
        The port to listen on; 0 takes any that is free.
    buckets
        The histograms' buckets for each factor of ten. A percentile is within 15% with 20, 28% with
        10, and 60% with 5.
    max_series
        The most time series to serve. Further zones and routes are added up as one.
    from_zero
        Leave out the calls that ended before this command began.

    Examples
    --------
    Serve the metrics at http://127.0.0.1:9464/metrics, until Ctrl-C:
        perfzone serve app.pz --port 9464
    """
    if not importlib.util.find_spec("prometheus_client"):
        raise UsageError("serve needs one more package; `pip install 'perfzone[prometheus]'`")
    if not 0 <= port <= _HIGHEST_PORT:
        raise UsageError(f"--port takes a number from 0 to {_HIGHEST_PORT}, not {port}")
    try:
        metrics = Metrics(buckets, max_series)
    except ValueError as error:
        raise UsageError(error) from None
    source = find_recording(recordings)
    if source.window != WHOLE_RECORDING:
        raise UsageError(f"{source.path} is only a part of a recording; serve the whole of it")
    collector = _Collector(Dashboard(source, metrics, from_zero=from_zero))
    del source  # It holds a service's segments open, which would keep their room on the disk.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    complain(f"serving {_listen(collector, host, port)}")
    collector.read_for_ever()


def _listen(collector: "_Collector", host: str, port: int) -> str:
    """Starts the server's thread, and returns its address."""
    from prometheus_client import CollectorRegistry, start_http_server

    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(
            f"cannot listen on port {port} of {host!r}: {cause}; choose another --host or --port"
        ) from None
    shown_host = f"[{host}]" if ":" in host else host
    return f"http://{shown_host}:{server.server_port}/metrics"


class _Collector:
    """The main thread does all the reading. A scrape asks it for a reading, and waits for that."""

    def __init__(self, dashboard: Dashboard) -> None:
        self._dashboard = dashboard
        self._changed = threading.Condition()
        self._scrapes = 0
        self._answered = 0  # the scrapes that came before the latest reading began
        self._complaint: str | None = None

    def collect(self) -> "list[Metric]":
        from perfzone.render.prometheus import families

        with self._changed:
            self._scrapes = number = self._scrapes + 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._answered >= number, _PATIENCE_SECONDS)
        dashboard = self._dashboard
        with dashboard.lock:
            return families(dashboard.metrics, dashboard.health, is_current=dashboard.is_current)

    def read_for_ever(self) -> NoReturn:
        while True:
            scrapes, start = self._scrapes, time.monotonic()
            self._read()
            with self._changed:
                self._answered = scrapes
                self._changed.notify_all()
                idle_seconds = max(_IDLE_SECONDS, time.monotonic() - start)
                self._changed.wait_for(lambda: self._scrapes > self._answered, idle_seconds)

    def _read(self) -> None:
        metrics = self._dashboard.metrics
        had_overflowed = metrics.has_overflowed
        complaint = None
        try:
            self._dashboard.read()
        except (RecordingError, OSError, ValueError) as error:
            complaint = f"{error}; the figures stay as they are until it can be read"
            if complaint != self._complaint:
                complain(complaint)
        self._complaint = complaint
        if metrics.has_overflowed and not had_overflowed:
            complain(
                "further zones and routes are added up as (other zones), (other routes) and "
                "(other tasks); raise --max-series or lower --buckets to keep them apart"
            )
